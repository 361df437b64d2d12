/// ONNX to graph IR. Opsets end here.
#pragma once

#include <map>

#include "base/array.h"
#include "graph/ir.h"

namespace weft::onnx_import {

struct Options {
  /// Shapes that replace the declared ones, by input name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Values for symbolic extents, by their name.
  std::map<std::string, int64_t> dims;
  /// Inputs that become constants.
  std::map<std::string, Array> bound;
  /// Inputs that become constants only if they decide a shape or an axis.
  std::map<std::string, Array> available;
  /// Patterns for the inputs that the session is to keep and extend, such as `past_key_values.*`.
  std::vector<std::string> caches{};
};

struct Imported {
  graph::Module module;
  std::vector<std::string> bound_inputs;
};

/// Reads a binary model, with or without external data, or a text one if its name ends in
/// `.onnxtxt`. The file is not trusted. All unsupported operators are reported together.
Imported import_model(const std::filesystem::path& path, const Options& options = {});

std::vector<std::string> supported_operators();

/// Reads a serialised TensorProto.
Array read_tensor_file(const std::filesystem::path& path);

}  // namespace weft::onnx_import
