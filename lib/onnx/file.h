/// A model file as plain data. Only file.cpp includes ONNX's headers.
#pragma once

#include <map>
#include <variant>

#include "base/array.h"

namespace weft::onnx_import {

/// An attribute of a kind that no supported operator takes is a monostate.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, Array>;

struct NodeData {
  std::string name;
  std::string op_type;  // With its domain in front, unless that is the default one.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct InputData {
  std::string name;
  int element_type = 0;
  /// Each extent is a number or a name, which may be empty. Absent if even the rank is open.
  std::optional<std::vector<std::variant<int64_t, std::string>>> shape;
};

struct ModelData {
  int64_t opset = 0;
  std::vector<InputData> inputs;
  /// The initializers that are inputs as well, and so only give defaults.
  std::vector<std::string> replaceable;
  std::vector<std::string> outputs;
  /// Each reads its tensor when called, so that an unused one cannot fail the import.
  std::map<std::string, std::function<Array()>> initializers;
  std::vector<NodeData> nodes;
};

ModelData read_model(const std::filesystem::path& path);

/// Refuses, by name, a TensorProto data type that Weft lacks.
DType dtype_from_onnx(int64_t element_type);

/// The newest opset that the ONNX library in use defines.
int64_t newest_opset();

}  // namespace weft::onnx_import
