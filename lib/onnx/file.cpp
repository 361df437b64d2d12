#include "onnx/file.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <charconv>
#include <fstream>

#include "onnx/import.h"

namespace weft::onnx_import {
namespace {

namespace fs = std::filesystem;
using onnx::AttributeProto;
using onnx::TensorProto;

/// Turns tensors into arrays without copying their bytes.
class TensorReader {
 public:
  TensorReader(std::shared_ptr<const void> owner, fs::path model)
      : owner_(std::move(owner)), model_(std::move(model)) {}

  Array read(const TensorProto& tensor) {
    Array array{
        dtype_from_onnx(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}, {}};
    const int64_t size = byte_size(array.type, array.shape);
    if (tensor.data_location() == TensorProto::EXTERNAL) {
      array.data = external(tensor, size);
    } else if (tensor.has_raw_data()) {
      array.data = {owner_, tensor.raw_data().data(), tensor.raw_data().size()};
    } else if (array.type == DType::F32) {
      array.data = narrowed(tensor.float_data(), array.type);
    } else if (array.type == DType::F64) {
      array.data = narrowed(tensor.double_data(), array.type);
    } else if (array.type == DType::I64) {
      array.data = narrowed(tensor.int64_data(), array.type);
    } else if (array.type == DType::U32 || array.type == DType::U64) {
      array.data = narrowed(tensor.uint64_data(), array.type);
    } else {
      array.data = narrowed(tensor.int32_data(), array.type);
    }
    if (std::ssize(array.data) != size) {
      fail("a tensor of type {}{} needs {} bytes, and has {}", array.type, array.shape, size,
           array.data.size());
    }
    return array;
  }

 private:
  /// The typed fields hold each element in the low bytes of a wider one.
  template <class Field>
  static Bytes narrowed(const Field& field, DType type) {
    std::string bytes;
    bytes.reserve(field.size() * size_of(type));
    for (const auto& element : field)
      bytes.append(reinterpret_cast<const char*>(&element), size_of(type));
    return Bytes(std::move(bytes));
  }

  Bytes external(const TensorProto& tensor, int64_t size) {
    std::string location;
    uint64_t offset = 0;
    for (const auto& entry : tensor.external_data()) {
      const std::string& text = entry.value();
      if (entry.key() == "location") location = text;
      if (entry.key() == "offset" &&
          std::from_chars(text.data(), text.data() + text.size(), offset).ec != std::errc()) {
        fail("the external data offset {:?} is not a number", text);
      }
    }
    if (!files_.contains(location)) files_[location] = Bytes::map_file(resolve(location));
    return in_context(location, [&] { return files_[location].slice(offset, size); });
  }

  /// A model may read files from its own folder only. If it is itself a link, as in a download
  /// cache, the folder that it points into counts too.
  fs::path resolve(const std::string& location) const {
    const fs::path folder = fs::absolute(model_).parent_path();
    std::error_code error;
    const fs::path file = fs::weakly_canonical(folder / location, error);
    for (const fs::path& root : {fs::canonical(folder), fs::canonical(model_).parent_path()}) {
      if (!error &&
          std::mismatch(root.begin(), root.end(), file.begin(), file.end()).first == root.end())
        return file;
    }
    fail("the external data {:?} lies outside the model's folder", location);
  }

  std::shared_ptr<const void> owner_;
  fs::path model_;
  std::map<std::string, Bytes> files_;
};

Attribute read_attribute(const AttributeProto& attribute, TensorReader& tensors) {
  switch (attribute.type()) {
    case AttributeProto::INT: return attribute.i();
    case AttributeProto::FLOAT: return double{attribute.f()};
    case AttributeProto::STRING: return attribute.s();
    case AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::TENSOR: return tensors.read(attribute.t());
    default: return {};
  }
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

NodeData read_node(const onnx::NodeProto& proto, TensorReader& tensors) {
  NodeData node{
      proto.name(),
      is_default_domain(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
      {proto.input().begin(), proto.input().end()},
      {proto.output().begin(), proto.output().end()},
      {}};
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
  for (const AttributeProto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] =
        in_context(fmt::format("node '{}', attribute '{}'", node.name, attribute.name()),
                   [&] { return read_attribute(attribute, tensors); });
  }
  return node;
}

InputData read_input(const onnx::ValueInfoProto& proto) {
  if (!proto.type().has_tensor_type()) fail("input '{}' is not a tensor", proto.name());
  const auto& type = proto.type().tensor_type();
  InputData input{proto.name(), type.elem_type(), {}};
  if (!type.has_shape()) return input;
  input.shape =
      mapped(type.shape().dim(), [](const auto& dim) -> std::variant<int64_t, std::string> {
        // Some exporters write -1 for an open extent.
        if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
        return dim.dim_param();
      });
  return input;
}

void parse_model(const fs::path& path, onnx::ModelProto& model) {
  const Bytes file = Bytes::map_file(path);
  if (file.size() == 0) fail("the file is empty");
  if (path.extension() == ".onnxtxt") {
    const std::string text(file.view().substr(file.view().starts_with("\xEF\xBB\xBF") ? 3 : 0));
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (!status.IsOK()) fail("not valid ONNX text: {}", status.ErrorMessage());
    return;
  }
  if (file.view().starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  }
  // Read as a stream: parsing the mapping would keep a second copy of the weights resident.
  std::ifstream stream(path, std::ios::binary);
  if (!model.ParseFromIstream(&stream) || !model.has_graph()) {
    fail("not an ONNX model, or a truncated one: its {} bytes do not parse", file.size());
  }
}

}  // namespace

DType dtype_from_onnx(int64_t element_type) {
  switch (element_type) {
    case TensorProto::BOOL: return DType::Bool;
    case TensorProto::INT8: return DType::I8;
    case TensorProto::UINT8: return DType::U8;
    case TensorProto::INT16: return DType::I16;
    case TensorProto::UINT16: return DType::U16;
    case TensorProto::INT32: return DType::I32;
    case TensorProto::UINT32: return DType::U32;
    case TensorProto::INT64: return DType::I64;
    case TensorProto::UINT64: return DType::U64;
    case TensorProto::FLOAT16: return DType::F16;
    case TensorProto::BFLOAT16: return DType::BF16;
    case TensorProto::FLOAT: return DType::F32;
    case TensorProto::DOUBLE: return DType::F64;
    default: break;
  }
  const std::string name = onnx::TensorProto_DataType_Name(static_cast<int>(element_type));
  fail("the element type {} is not supported", name.empty() ? fmt::to_string(element_type) : name);
}

int64_t newest_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

ModelData read_model(const fs::path& path) {
  const auto proto = std::make_shared<onnx::ModelProto>();
  parse_model(path, *proto);
  const auto tensors = std::make_shared<TensorReader>(proto, path);
  const onnx::GraphProto& graph = proto->graph();

  ModelData model;
  for (const auto& opset : proto->opset_import()) {
    if (is_default_domain(opset.domain())) model.opset = opset.version();
  }
  for (const TensorProto& tensor : graph.initializer()) {
    model.initializers[tensor.name()] = [tensors, &tensor] { return tensors->read(tensor); };
  }
  for (const auto& input : graph.input()) {
    if (!model.initializers.contains(input.name())) {
      model.inputs.push_back(read_input(input));
    } else if (proto->ir_version() >= 4) {  // Before that, every initializer had to be listed.
      model.replaceable.push_back(input.name());
    }
  }
  model.outputs = mapped(graph.output(), [](const auto& output) { return output.name(); });
  model.nodes = mapped(graph.node(), [&](const auto& node) { return read_node(node, *tensors); });
  return model;
}

Array read_tensor_file(const fs::path& path) {
  const Bytes file = Bytes::map_file(path);
  return in_context(path.string(), [&] {
    const auto tensor = std::make_shared<TensorProto>();
    if (!tensor->ParseFromString(file.view())) fail("not an ONNX tensor, or a truncated one");
    return TensorReader(tensor, path).read(*tensor);
  });
}

}  // namespace weft::onnx_import
