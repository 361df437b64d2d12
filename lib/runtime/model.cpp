#include "runtime/model.h"

#include "base/support.h"

namespace weft {

std::vector<TensorInfo> read_signature(
    const artifact::Header& header,
    const flatbuffers::Vector<flatbuffers::Offset<artifact::Tensor>>& tensors) {
  const auto read_extent = [&](const artifact::Extent* extent) {
    const artifact::Instruction& source = *header.shape_program()->Get(extent->value());
    return Extent{source.opcode() == artifact::Opcode::Constant ? source.a() : -1,
                  extent->text()->str()};
  };
  return mapped(tensors, [&](const artifact::Tensor* tensor) {
    return TensorInfo{tensor->name()->str(), static_cast<DType>(tensor->type()),
                      mapped(*tensor->shape(), read_extent)};
  });
}

std::string describe(const TensorInfo& tensor) {
  return fmt::format("{}[{}]", tensor.type, fmt::join(mapped(tensor.shape, &Extent::text), ", "));
}

std::string describe(const TensorView& tensor) {
  return fmt::format("{}{}", tensor.type, tensor.shape);
}

Model::State::State(Bytes file)
    : reader(std::move(file)),
      library(reader),
      weights(reader.section(*reader.header().weights())),
      inputs(read_signature(reader.header(), *reader.header().inputs())),
      outputs(read_signature(reader.header(), *reader.header().outputs())) {}

Model Model::load(const std::filesystem::path& path) {
  const Bytes file = Bytes::map_file(path);
  Model model;
  model.state_ = in_context(path.string(), [&] { return std::make_shared<const State>(file); });
  return model;
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }

const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }

}  // namespace weft
