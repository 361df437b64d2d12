#include "driver/artifact_writer.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <ostream>

#include "driver/memory_plan.h"
#include "driver/shape_program.h"

namespace weft::driver {
namespace {

using namespace artifact;

/// A stretch of the file, as pieces that stay where they are until they are written.
class Pieces {
 public:
  /// Returns the piece's offset.
  int64_t add(std::string_view piece, int64_t alignment = 1) {
    static const std::string zeros(kPageSize, '\0');
    const int64_t start = round_up(size_, alignment);
    pieces_.emplace_back(zeros.data(), start - size_);
    pieces_.push_back(piece);
    size_ = start + std::ssize(piece);
    return start;
  }

  Section as_section(int64_t offset) const {
    XXH3_state_t state{};
    XXH3_64bits_reset(&state);
    for (std::string_view piece : pieces_) XXH3_64bits_update(&state, piece.data(), piece.size());
    return {static_cast<uint64_t>(offset), static_cast<uint64_t>(size_),
            XXH3_64bits_digest(&state)};
  }

  void write(std::ostream& stream) const {
    for (std::string_view piece : pieces_) stream << piece;
  }

 private:
  std::vector<std::string_view> pieces_;
  int64_t size_ = 0;
};

class Writer {
 public:
  Writer(const graph::Function& function, const CompiledKernels& kernels)
      : function_(function),
        kernels_(kernels),
        program_(function.params),
        memory_(plan_memory(function)),
        view_sources_(find_view_sources(function)) {
    for (const graph::Value& param : function.params) {
      inputs_.emplace(param.tensor, Address(Space::Input, inputs_.size()));
    }
    for (const graph::Binding& binding : function.body) {
      if (const auto* constant = std::get_if<graph::Constant>(&binding.op))
        constants_[binding.tensor()] = constant->bytes;
    }
  }

  void write(const Target& target, std::ostream& stream) {
    const auto inputs = mapped(function_.params, [&](const graph::Value& param) {
      return tensor(param.tensor.name(), param.tensor, address_of(param.tensor));
    });
    const auto checks = mapped(function_.assumptions, [&](const graph::Assumption& assumption) {
      return CreateCheckDirect(builder_, program_.add(assumption.condition),
                               assumption.reason.c_str());
    });
    for (const graph::Binding& binding : function_.body) {
      if (const auto* call = std::get_if<graph::Call>(&binding.op)) add_launch(binding, *call);
    }
    const auto outputs = mapped(function_.results, [&](const graph::Result& result) {
      return tensor(result.name.empty() ? result.tensor.name() : result.name, result.tensor,
                    output_address(result.tensor));
    });
    const uint32_t arena_bytes = program_.add(memory_.bytes);

    const auto strings = [&](const std::vector<std::string>& texts) {
      return mapped(texts, [&](const std::string& text) { return builder_.CreateString(text); });
    };
    const auto names = strings(mapped(kernels_.kernels, &CompiledKernel::name));
    const auto features = strings(target.cpu_features);
    Pieces code;
    code.add(kernels_.shared_object);
    const Section code_section = code.as_section(0);
    const Section weight_section =
        weights_.as_section(round_up(std::ssize(kernels_.shared_object), kPageSize));
    builder_.Finish(CreateHeaderDirect(
        builder_, &inputs, &outputs, &program_.instructions(), &checks, arena_bytes, &step_types_,
        &steps_, &names, target.architecture.c_str(), &features, &code_section, &weight_section));

    const std::string_view header(reinterpret_cast<const char*>(builder_.GetBufferPointer()),
                                  builder_.GetSize());
    Preamble preamble{{}, kVersion, builder_.GetSize(), XXH3_64bits(header.data(), header.size())};
    std::ranges::copy(kMagic, preamble.magic.begin());
    Pieces front;
    front.add({reinterpret_cast<const char*>(&preamble), sizeof preamble});
    front.add(header);
    front.add(kernels_.shared_object, kPageSize);
    front.add({}, kPageSize);
    front.write(stream);
    weights_.write(stream);
  }

 private:
  flatbuffers::Offset<Tensor> tensor(const std::string& name, const Buffer& buffer,
                                     const Address& address) {
    const auto shape = mapped(buffer.shape(), [&](const Expr& extent) {
      return CreateExtentDirect(builder_, program_.add(extent), format_as(extent).c_str());
    });
    return CreateTensorDirect(builder_, name.c_str(), static_cast<uint8_t>(buffer.type()), &shape,
                              &address);
  }

  const Buffer& storage_of(const Buffer& tensor) const {
    const auto source = view_sources_.find(tensor);
    return source != view_sources_.end() ? source->second : tensor;
  }

  /// Weights go into the file in the order of their first use, which is the order they are read in.
  Address address_of(const Buffer& tensor) {
    const Buffer& storage = storage_of(tensor);
    if (inputs_.contains(storage)) return inputs_.at(storage);
    if (!constants_.contains(storage))
      return {Space::Arena, program_.add(memory_.offsets.at(storage))};
    const auto [offset, is_new] = weight_offsets_.try_emplace(storage);
    if (is_new) offset->second = weights_.add(constants_[storage].view(), kTensorAlignment);
    return {Space::Weights, program_.add(offset->second)};
  }

  /// An output never points into the caller's memory.
  Address output_address(const Buffer& tensor) {
    const Address from = address_of(tensor);
    if (from.space() != Space::Input) return from;
    const Address to(Space::Arena, program_.add(memory_.offsets.at(storage_of(tensor))));
    step_types_.push_back(Step::Copy);
    steps_.push_back(CreateCopy(builder_, &from, &to, program_.add(bytes_of(tensor))).Union());
    return to;
  }

  void add_launch(const graph::Binding& binding, const graph::Call& call) {
    const size_t index = kernels_.by_function.at(call.callee);
    const CompiledKernel& kernel = kernels_.kernels[index];
    std::vector<Address> buffers;
    Expr bytes = 0;
    for (const Buffer& tensor :
         concatenated(call.args, mapped(binding.results, &graph::Value::tensor))) {
      buffers.push_back(address_of(tensor));
      bytes = bytes + bytes_of(tensor);
    }
    const auto scalars =
        mapped(kernel.launch.scalars, [&](const Expr& scalar) { return program_.add(scalar); });
    const std::string source = fmt::to_string(fmt::join(binding.results.front().location, ", "));
    step_types_.push_back(Step::Launch);
    steps_.push_back(
        CreateLaunchDirect(builder_, index, &buffers, &scalars, program_.add(kernel.launch.tasks),
                           program_.add(kernel.launch.scratch_bytes),
                           program_.add(kernel.operations), program_.add(bytes), source.c_str())
            .Union());
  }

  const graph::Function& function_;
  const CompiledKernels& kernels_;
  ShapeProgram program_;
  MemoryPlan memory_;
  std::unordered_map<Buffer, Buffer> view_sources_;
  std::unordered_map<Buffer, Address> inputs_;
  std::unordered_map<Buffer, Bytes> constants_;
  std::unordered_map<Buffer, int64_t> weight_offsets_;
  Pieces weights_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Step> step_types_;
  std::vector<flatbuffers::Offset<void>> steps_;
};

}  // namespace

void write_artifact(const graph::Function& function, const CompiledKernels& kernels,
                    const Target& target, std::ostream& stream) {
  Writer(function, kernels).write(target, stream);
}

}  // namespace weft::driver
