/// A model file as plain data. Only file.cpp includes ONNX's headers.
#pragma once

#include <map>
#include <variant>

#include "base/array.h"

namespace weft::onnx_import {

struct GraphData;

/// An attribute of a kind that no supported operator takes is a monostate.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Array,
                               std::shared_ptr<const GraphData>>;

/// A tensor's type, with -1 for an extent that varies.
struct TypeData {
  DType type;
  std::vector<int64_t> shape;
};

struct NodeData {
  std::string name;
  std::string op_type;  // With its domain in front, unless that is the default one.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// If the model or the standard defines the operator as a function: its body, for these inputs.
  std::function<GraphData(const std::vector<std::optional<TypeData>>&)> expand{};
  /// Tells the model's own functions apart. Null for any other operator.
  const void* local_function = nullptr;
  /// The opset in which the standard last changed the operator, as of opset 7.
  int64_t unchanged_since = 0;
};

struct InputData {
  std::string name;
  int element_type = 0;
  /// Each extent is a number or a name, which may be empty. Absent if even the rank is open.
  std::optional<std::vector<std::variant<int64_t, std::string>>> shape;
};

/// The model's graph, a subgraph or a function's body.
struct GraphData {
  int64_t opset = 0;
  std::vector<InputData> inputs;
  /// The initializers that are inputs as well, and so only give defaults.
  std::vector<std::string> replaceable;
  std::vector<std::string> outputs;
  /// Each reads its tensor when called, so that an unused one cannot fail the import.
  std::map<std::string, std::function<Array()>> initializers;
  std::vector<NodeData> nodes;
};

constexpr int64_t kOldestOpset = 7;

GraphData read_model(const std::filesystem::path& path);

/// Refuses, by name, a TensorProto data type that Weft lacks.
DType dtype_from_onnx(int64_t element_type);

/// The newest opset that the ONNX library in use defines.
int64_t newest_opset();

}  // namespace weft::onnx_import
