#pragma once

#include "base/artifact.h"
#include "weft/runtime.h"

namespace weft {

/// Reads a function's inputs or outputs.
std::vector<TensorInfo> read_signature(
    const artifact::Header& header, const artifact::Function& function,
    const flatbuffers::Vector<flatbuffers::Offset<artifact::Tensor>>& tensors);
std::vector<TensorInfo> read_replaceable_weights(const artifact::Header& header);

/// The type and shape, as in "f32[batch, 3, 224, 224]".
std::string describe(const TensorInfo& tensor);
std::string describe(const TensorView& tensor);

}  // namespace weft
