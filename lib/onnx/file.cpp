#include "onnx/file.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <charconv>
#include <fstream>
#include <list>
#include <set>

#include "onnx/import.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

namespace fs = std::filesystem;
using onnx::AttributeProto;
using onnx::TensorProto;

// By DType.
constexpr std::array<int, 13> kElementTypes = {
    TensorProto::BOOL,   TensorProto::INT8,    TensorProto::UINT8,    TensorProto::INT16,
    TensorProto::UINT16, TensorProto::INT32,   TensorProto::UINT32,   TensorProto::INT64,
    TensorProto::UINT64, TensorProto::FLOAT16, TensorProto::BFLOAT16, TensorProto::FLOAT,
    TensorProto::DOUBLE};

bool has_standard_function(const std::string& op_type, int64_t opset) {
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(op_type, static_cast<int>(std::min(opset, newest_opset())));
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

/// Turns tensors into arrays without copying their bytes.
class TensorReader {
 public:
  TensorReader(std::shared_ptr<const void> owner, fs::path model)
      : owner_(std::move(owner)), model_(std::move(model)) {}

  Array read(const TensorProto& tensor) {
    const std::vector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
    const bool is_signed = tensor.data_type() == TensorProto::INT4;
    if (!is_signed && tensor.data_type() != TensorProto::UINT4)
      return read(tensor, {dtype_from_onnx(tensor.data_type()), shape, {}});

    const int64_t count = byte_size(DType::U8, shape);
    const Bytes pairs = read(tensor, {DType::U8, {count / 2 + count % 2}, {}}).data;
    std::string bytes(count, '\0');
    for (int64_t index = 0; index < count; ++index) {
      const int nibble = pairs.data()[index / 2] >> (index % 2 * 4) & 15;
      bytes[index] = static_cast<char>(is_signed ? (nibble ^ 8) - 8 : nibble);
    }
    return {is_signed ? DType::I8 : DType::U8, shape, Bytes(std::move(bytes)), true};
  }

 private:
  /// Fills in the data of `array`.
  Array read(const TensorProto& tensor, Array array) {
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

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

template <class Proto>
int64_t default_opset(const Proto& proto, int64_t otherwise) {
  for (const auto& opset : proto.opset_import()) {
    if (is_default_domain(opset.domain())) return opset.version();
  }
  return otherwise;
}

InputData read_input(const onnx::ValueInfoProto& proto) {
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

onnx::TypeProto type_proto(const std::optional<TypeData>& tensor) {
  onnx::TypeProto proto;
  if (!tensor) return proto;
  proto.mutable_tensor_type()->set_elem_type(kElementTypes.at(static_cast<size_t>(tensor->type)));
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const int64_t extent : tensor->shape) {
    auto* dim = shape.add_dim();
    if (extent >= 0) dim->set_dim_value(extent);
  }
  return proto;
}

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// Gives a function's body the attributes of its call. One that the call lacks is left out.
void bind_attributes(Nodes& nodes, const std::map<std::string, AttributeProto>& given) {
  for (onnx::NodeProto& node : nodes) {
    auto& attributes = *node.mutable_attribute();
    for (int index = attributes.size(); index-- > 0;) {
      AttributeProto& attribute = attributes[index];
      if (attribute.has_g()) bind_attributes(*attribute.mutable_g()->mutable_node(), given);
      if (attribute.ref_attr_name().empty()) continue;
      const auto value = given.find(attribute.ref_attr_name());
      if (value == given.end()) {
        attributes.DeleteSubrange(index, 1);
        continue;
      }
      const std::string name = attribute.name();
      attribute = value->second;
      attribute.set_name(name);
    }
  }
}

class GraphReader : public std::enable_shared_from_this<GraphReader> {
 public:
  GraphReader(const std::shared_ptr<onnx::ModelProto>& model, const fs::path& path)
      : model_(model), bodies_(std::make_shared<Bodies>(model)), tensors_(bodies_, path) {
    for (const onnx::FunctionProto& function : model->functions())
      functions_.emplace(std::array{function.domain(), function.name(), function.overload()},
                         &function);
  }

  GraphData read(const onnx::GraphProto& proto, int64_t opset) {
    GraphData graph = read(proto.node(), opset);
    for (const TensorProto& tensor : proto.initializer()) {
      graph.initializers[tensor.name()] = [self = shared_from_this(), &tensor] {
        return self->tensors_.read(tensor);
      };
    }
    for (const auto& input : proto.input()) {
      if (!graph.initializers.contains(input.name())) {
        graph.inputs.push_back(read_input(input));
      } else if (model_->ir_version() >= 4) {  // Before that, every initializer had to be listed.
        graph.replaceable.push_back(input.name());
      }
    }
    graph.outputs = mapped(proto.output(), [](const auto& output) { return output.name(); });
    return graph;
  }

 private:
  /// All that tensors may point into.
  struct Bodies {
    std::shared_ptr<onnx::ModelProto> model;
    std::list<onnx::FunctionProto> functions{};
  };

  GraphData read(const Nodes& nodes, int64_t opset) {
    GraphData graph;
    graph.opset = opset;
    graph.nodes = mapped(nodes, [&](const auto& node) { return read(node, opset); });
    return graph;
  }

  Attribute read(const AttributeProto& attribute, int64_t opset) {
    switch (attribute.type()) {
      case AttributeProto::INT: return attribute.i();
      case AttributeProto::FLOAT: return double{attribute.f()};
      case AttributeProto::STRING: return attribute.s();
      case AttributeProto::INTS:
        return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
      case AttributeProto::TENSOR: return tensors_.read(attribute.t());
      case AttributeProto::GRAPH:
        return std::make_shared<const GraphData>(read(attribute.g(), opset));
      default: return {};
    }
  }

  NodeData read(const onnx::NodeProto& proto, int64_t opset) {
    const bool is_standard = is_default_domain(proto.domain());
    NodeData node{proto.name(),
                  is_standard ? proto.op_type() : proto.domain() + "." + proto.op_type(),
                  {proto.input().begin(), proto.input().end()},
                  {proto.output().begin(), proto.output().end()},
                  {}};
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs.front();
    for (const AttributeProto& attribute : proto.attribute()) {
      node.attributes[attribute.name()] =
          in_context(fmt::format("node '{}', attribute '{}'", node.name, attribute.name()),
                     [&] { return read(attribute, opset); });
    }
    if (const auto own = functions_.find({proto.domain(), proto.op_type(), proto.overload()});
        own != functions_.end()) {
      node.local_function = own->second;
      node.expand = [self = shared_from_this(), &proto, function = own->second,
                     opset](const auto&) { return self->instantiate(*function, proto, opset); };
      return node;
    }
    if (is_standard && opset < kOldestOpset) {
      const onnx::OpSchema* oldest = onnx::OpSchemaRegistry::Schema(proto.op_type(), kOldestOpset);
      node.unchanged_since = oldest != nullptr ? oldest->since_version() : kOldestOpset;
    }
    // Looking a schema up loads them all, so that waits until there is no other way.
    if (is_standard && !operators().contains(node.op_type) &&
        has_standard_function(proto.op_type(), opset)) {
      node.expand = [self = shared_from_this(), &proto, opset](const auto& types) {
        return self->expand_standard(proto, opset, types);
      };
    }
    return node;
  }

  GraphData expand_standard(onnx::NodeProto call, int64_t opset,
                            const std::vector<std::optional<TypeData>>& types) {
    const onnx::OpSchema& schema =
        *onnx::OpSchemaRegistry::Schema(call.op_type(), static_cast<int>(opset));
    try {
      schema.Verify(call);
      for (const auto& [name, declared] : schema.attributes()) {
        const auto is_given = [&](const AttributeProto& attribute) {
          return attribute.name() == name;
        };
        if (declared.default_value.has_type() && std::ranges::none_of(call.attribute(), is_given))
          *call.add_attribute() = declared.default_value;
      }
      if (schema.HasFunction())
        return instantiate(*schema.GetFunction(schema.function_opset_versions().front()), call,
                           opset);
      onnx::FunctionProto body;
      const int version = schema.context_dependent_function_opset_versions().front();
      if (schema.BuildContextDependentFunction(
              onnx::FunctionBodyBuildContextImpl(call, mapped(types, type_proto)), body, version)) {
        return instantiate(body, call, opset);
      }
    } catch (const std::exception& error) {
      fail("{}", error.what());
    }
    fail("the standard does not define it for these inputs and attributes");
  }

  GraphData instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                        int64_t opset) {
    std::map<std::string, AttributeProto> given;
    for (const auto* attributes : {&function.attribute_proto(), &call.attribute()}) {
      for (const AttributeProto& attribute : *attributes) given[attribute.name()] = attribute;
    }
    onnx::FunctionProto& body = bodies_->functions.emplace_back(function);
    bind_attributes(*body.mutable_node(), given);
    GraphData graph = read(body.node(), default_opset(body, opset));
    graph.inputs =
        mapped(body.input(), [](const std::string& name) { return InputData{name, 0, {}}; });
    graph.outputs.assign(body.output().begin(), body.output().end());
    return graph;
  }

  std::shared_ptr<onnx::ModelProto> model_;
  std::map<std::array<std::string, 3>, const onnx::FunctionProto*> functions_;
  std::shared_ptr<Bodies> bodies_;
  TensorReader tensors_;
};

/// ONNX's text parser recurses without a limit, as its binary one does not.
void check_nesting(std::string_view text) {
  constexpr int kMaxDepth = 200;
  int depth = 0;
  char closer = 0;  // Of the comment or string that the text is in.
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (closer == '"' && next == '\\') {
      ++at;
    } else if (closer != 0) {
      if (next == closer) closer = 0;
    } else if (next == '#' || next == '"') {
      closer = next == '#' ? '\n' : '"';
    } else if (contains(std::string_view("({["), next)) {
      if (++depth > kMaxDepth) fail("the text nests more than {} levels deep", kMaxDepth);
    } else if (contains(std::string_view(")}]"), next)) {
      depth = std::max(depth - 1, 0);
    }
  }
}

void parse_text(std::string_view file, onnx::ModelProto& model) {
  check_nesting(file);
  const std::string text(file.substr(file.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (!status.IsOK()) fail("{}", status.ErrorMessage());
  } catch (const std::exception& error) {
    fail("not valid ONNX text: {}", error.what());
  }
}

void parse_model(const fs::path& path, onnx::ModelProto& model) {
  const Bytes file = Bytes::map_file(path);
  if (file.size() == 0) fail("the file is empty");
  if (path.extension() == ".onnxtxt") return parse_text(file.view(), model);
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
  if (const size_t type = index_of(kElementTypes, element_type); type < kElementTypes.size())
    return static_cast<DType>(type);
  if (element_type == TensorProto::UNDEFINED) fail("it is not a tensor");
  const std::string name = onnx::TensorProto_DataType_Name(static_cast<int>(element_type));
  fail("the element type {} is not supported", name.empty() ? fmt::to_string(element_type) : name);
}

int64_t newest_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

GraphData read_model(const fs::path& path) {
  const auto proto = std::make_shared<onnx::ModelProto>();
  parse_model(path, *proto);
  return std::make_shared<GraphReader>(proto, path)->read(proto->graph(), default_opset(*proto, 0));
}

std::vector<std::string> supported_operators() {
  std::set<std::string> names;
  for (const auto& [name, importer] : operators()) names.insert(name);
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    // These two are functions of random numbers and of sequences of unknown length.
    const bool has_no_meaning_here = schema.Name() == "Bernoulli" || schema.Name() == "SequenceMap";
    if (schema.domain().empty() && !has_no_meaning_here &&
        has_standard_function(schema.Name(), newest_opset()))
      names.insert(schema.Name());
  }
  return {names.begin(), names.end()};
}

Array read_tensor_file(const fs::path& path) {
  const Bytes file = Bytes::map_file(path);
  return in_context(path.string(), [&] {
    const auto tensor = std::make_shared<TensorProto>();
    if (!tensor->ParseFromString(file.view())) fail("not an ONNX tensor, or a truncated one");
    dtype_from_onnx(tensor->data_type());
    return TensorReader(tensor, path).read(*tensor);
  });
}

}  // namespace weft::onnx_import
