#include "base/support.h"
#include "weft/runtime.h"
#include "weft/weft.h"

struct WeftModel {
  /// A signature, with the shapes that it points to.
  struct Tensors {
    std::vector<std::vector<int64_t>> shapes;
    std::vector<WeftTensorInfo> infos;
  };
  weft::Model model;
  Tensors inputs;
  Tensors outputs;
};

struct WeftSession {
  weft::Session session;
  /// For the outputs that it lends. One that comes back with such a shape is not the caller's
  /// memory.
  std::vector<std::vector<int64_t>> shapes;
  std::vector<weft::TensorView> inputs{};
  std::vector<weft::OutputMemory> outputs{};
};

namespace weft {
namespace {

thread_local std::string last_error;

template <class Body>
int guarded(const Body& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

DLDataType to_dlpack(DType type) {
  const DLDataTypeCode code = type == DType::Bool       ? kDLBool
                              : type == DType::BF16     ? kDLBfloat
                              : is_float(type)          ? kDLFloat
                              : is_signed_integer(type) ? kDLInt
                                                        : kDLUInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(size_of(type) * 8), 1};
}

DType from_dlpack(const DLDataType& given) {
  for (auto number = static_cast<int>(DType::F64); number >= 0; --number) {
    const DLDataType own = to_dlpack(static_cast<DType>(number));
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1)
      return static_cast<DType>(number);
  }
  fail("DLPack's type {} of {} bits and {} lanes is not supported", given.code, given.bits,
       given.lanes);
}

OutputMemory memory_of(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU) fail("a tensor is not in the host's memory");
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr))
    fail("a tensor has no shape");
  const std::span<const int64_t> shape(tensor.shape, tensor.ndim);
  const bool has_elements = byte_size(DType::U8, shape) > 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); has_elements && tensor.strides != nullptr && axis-- > 0;
       stride *= shape[axis]) {
    if (shape[axis] != 1 && tensor.strides[axis] != stride)
      fail("a tensor is not dense and row-major");
  }
  return {from_dlpack(tensor.dtype), shape,
          tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr};
}

WeftModel::Tensors describe_all(const std::vector<TensorInfo>& tensors) {
  WeftModel::Tensors result;
  for (const TensorInfo& tensor : tensors) {
    const auto& shape = result.shapes.emplace_back(mapped(tensor.shape, &Extent::size));
    result.infos.push_back({tensor.name.c_str(), to_dlpack(tensor.type),
                            static_cast<int32_t>(shape.size()), shape.data()});
  }
  return result;
}

}  // namespace
}  // namespace weft

using namespace weft;

const char* weft_last_error() { return last_error.c_str(); }

int weft_model_load(const char* path, WeftModel** model) {
  *model = nullptr;
  return guarded([&] {
    const Model loaded = Model::load(path);
    *model = new WeftModel{loaded, describe_all(loaded.inputs()), describe_all(loaded.outputs())};
  });
}

void weft_model_free(WeftModel* model) { delete model; }

const WeftTensorInfo* weft_model_inputs(const WeftModel* model, size_t* count) {
  *count = model->inputs.infos.size();
  return model->inputs.infos.data();
}

const WeftTensorInfo* weft_model_outputs(const WeftModel* model, size_t* count) {
  *count = model->outputs.infos.size();
  return model->outputs.infos.data();
}

int weft_session_create(const WeftModel* model, int threads, WeftSession** session) {
  *session = nullptr;
  return guarded([&] {
    // One more than the rank gives a scalar's shape an address too.
    const auto room = [](const auto& shape) { return std::vector<int64_t>(shape.size() + 1); };
    *session = new WeftSession{Session(model->model, {.threads = threads}),
                               mapped(model->outputs.shapes, room)};
  });
}

void weft_session_free(WeftSession* session) { delete session; }

int weft_session_run(WeftSession* session, const DLTensor* inputs, size_t input_count,
                     DLTensor* outputs, size_t output_count) {
  return guarded([&] {
    session->inputs.clear();
    session->outputs.clear();
    for (const DLTensor& input : std::span(inputs, input_count)) {
      const OutputMemory memory = memory_of(input);
      session->inputs.push_back({memory.type, memory.shape, memory.data});
    }
    for (DLTensor& output : std::span(outputs, output_count)) {
      const auto is_own = [&](const auto& shape) { return shape.data() == output.shape; };
      if (std::ranges::any_of(session->shapes, is_own)) output.data = nullptr;
      session->outputs.push_back(output.data != nullptr ? memory_of(output) : OutputMemory());
    }
    DLTensor* output = outputs;
    for (const TensorView& result : session->session.run(session->inputs, session->outputs)) {
      if (output->data == nullptr) {
        auto& shape = session->shapes[output - outputs];
        std::ranges::copy(result.shape, shape.begin());
        *output = {const_cast<void*>(result.data),
                   {kDLCPU, 0},
                   static_cast<int32_t>(result.shape.size()),
                   to_dlpack(result.type),
                   shape.data(),
                   nullptr,
                   0};
      }
      ++output;
    }
  });
}

int64_t weft_session_cache_length(const WeftSession* session) {
  return session->session.cache_length();
}

int weft_session_truncate_cache(WeftSession* session, int64_t length) {
  return guarded([&] { session->session.truncate_cache(length); });
}
