/// Imports the nodes of a graph, a subgraph or a function's body.
#pragma once

#include "onnx/node.h"

namespace weft::onnx_import {

/// Thrown when the import can go on only with these inputs of the model as constants.
struct NeedsInputs {
  std::vector<std::string> inputs;
  std::string reason;
};

/// What all graphs of a model share.
struct Import {
  graph::Builder builder;
  std::unordered_map<Buffer, std::vector<Buffer>> containers;
  std::unordered_set<Buffer> nibbles;
  int64_t nodes = 0;
};

class GraphScope : public Scope {
 public:
  GraphScope(Import& import, const GraphData& graph) : import_(import), graph_(graph) {}

  void define(const std::string& name, const Buffer& value) { values_[name] = value; }
  /// Imports the nodes that the outputs depend on. `wanted` may leave some outputs out, as nulls.
  std::vector<Buffer> import_outputs(const std::function<bool(size_t)>& wanted = [](size_t) {
    return true;
  });

  std::vector<Buffer> enter(const GraphData& subgraph, const std::vector<Buffer>& inputs) override;
  Buffer make_container(std::vector<Buffer> items) override;
  bool is_container(const Buffer& value) const override {
    return import_.containers.contains(value);
  }
  const std::vector<Buffer>& items_of(const Buffer& container) const override;
  bool depends_on_data(const Buffer& value) const override;
  bool holds_nibbles(const Buffer& value) const override { return import_.nibbles.contains(value); }

 private:
  GraphScope nested(const GraphData& graph, const std::vector<Buffer>& inputs);
  Buffer value(const std::string& name);
  void add_node(const NodeData& data);
  void track_nibbles(const NodeData& data, const Node& node, const Buffer& result);
  std::vector<Buffer> call_function(const NodeData& data, const Node& node,
                                    const std::string& name);
  std::unordered_set<Buffer> values_behind(const Buffer& tensor) const;
  std::vector<std::string> inputs_behind(const Buffer& tensor) const;

  Import& import_;
  const GraphData& graph_;
  GraphScope* outer_ = nullptr;  // Of a subgraph.
  int depth_ = 0;
  std::string caller_;  // Within a standard function, the name of the node that it defines.
  std::unordered_map<std::string, Buffer> values_;
};

/// Refuses a model with unsupported operators, and lists them all.
void check_support(const GraphData& model);

}  // namespace weft::onnx_import
