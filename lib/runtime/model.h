#pragma once

#include "base/artifact.h"
#include "runtime/cpu/library.h"
#include "weft/runtime.h"

namespace weft {

struct Model::State {
  explicit State(Bytes file);

  artifact::Reader reader;
  cpu::Library library;
  Bytes weights;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

/// Reads an artifact's inputs or outputs.
std::vector<TensorInfo> read_signature(
    const artifact::Header& header,
    const flatbuffers::Vector<flatbuffers::Offset<artifact::Tensor>>& tensors);

/// The type and shape, as in "f32[batch, 3, 224, 224]".
std::string describe(const TensorInfo& tensor);
std::string describe(const TensorView& tensor);

}  // namespace weft
