#include "graph/text.h"

#include <ostream>

#include "loop/text.h"

namespace weft::graph {
namespace {

constexpr int64_t kMostInlineElements = 32;
constexpr std::array<std::string_view, 8> kCallKinds = {"call", "if",     "while",   "launch",
                                                        "init", "repack", "routine", "measure"};
constexpr std::array<std::string_view, 4> kPins = {"operand", "result", "both", "neither"};

std::string annotation(const VirtualDevice& device) {
  return device == VirtualDevice{} ? "" : " on " + format_as(device);
}

class ModulePrinter {
 public:
  explicit ModulePrinter(std::ostream* weights) : weights_(weights) {}

  std::string function(const Function& function) {
    printer_ = {};
    std::string text =
        fmt::format("func @{}({}) {{\n", word_or_quoted(function.name), values(function.params));
    for (const Assumption& assumption : function.assumptions) {
      text += fmt::format("  assume {}, {}\n", printer_.expr(assumption.condition),
                          weft::quoted(assumption.reason));
    }
    for (const Binding& binding : function.body) {
      text += "  " + values(binding.results) + " = ";
      text += std::visit([&](const auto& op) { return operation(op, binding); }, binding.op);
      const Location& location = binding.results.front().location;
      if (!location.empty())
        text += fmt::format(" from({})", fmt::join(mapped(location, weft::quoted), ", "));
      text += "\n";
    }
    const auto results = mapped(function.results, [&](const Result& result) {
      return printer_.name(result.tensor) + annotation(result.virtual_device) +
             (result.name.empty() ? "" : " as " + weft::quoted(result.name));
    });
    return text + fmt::format("  return {}\n}}\n", fmt::join(results, ", "));
  }

 private:
  std::string values(const std::vector<Value>& values) {
    const auto value = [&](const Value& item) {
      return printer_.declaration(item.tensor) + annotation(item.virtual_device) +
             (item.is_cache ? " cached" : "");
    };
    return fmt::to_string(fmt::join(mapped(values, value), ", "));
  }

  std::string operation(const Constant& constant, const Binding& binding) {
    return data(constant, binding.tensor().type()) +
           (constant.replaceable_as.empty()
                ? ""
                : " replaceable " + weft::quoted(constant.replaceable_as));
  }
  std::string data(const Constant& constant, DType type) {
    const int64_t count = std::ssize(constant.bytes) / size_of(type);
    if (count > kMostInlineElements) {
      if (weights_ != nullptr) *weights_ << constant.bytes.view();
      return fmt::format("constant stored({})",
                         std::exchange(stored_, stored_ + constant.bytes.size()));
    }
    std::vector<std::string> elements(count);
    for (int64_t index = 0; index < count; ++index) {
      elements[index] = literal(Scalar::read(type, constant.bytes.data() + index * size_of(type)));
    }
    return fmt::format("constant [{}]", fmt::join(elements, ", "));
  }
  std::string operation(const Formula& formula, const Binding& /*binding*/) {
    return print_formula(printer_, formula);
  }
  std::string operation(const View& view, const Binding& /*binding*/) {
    return "view " + printer_.name(view.source);
  }
  std::string operation(const Append& append, const Binding& /*binding*/) {
    return fmt::format("append {}, {}, {}", printer_.name(append.source),
                       printer_.name(append.rows),
                       printer_.list({append.length, append.next_length}));
  }

  std::string operation(const DeviceCopy& copy, const Binding& /*binding*/) {
    return "device_copy " + printer_.name(copy.source) + annotation(copy.from);
  }
  std::string operation(const OnDevice& note, const Binding& /*binding*/) {
    return fmt::format("on_device {}, {} pins {}", printer_.name(note.source), note.device,
                       kPins[static_cast<size_t>(note.pins)]);
  }
  std::string operation(const Call& call, const Binding& /*binding*/) {
    const auto args = mapped(call.args, [&](const Buffer& arg) { return printer_.name(arg); });
    return fmt::format(
        "{} @{}{}({}){}", kCallKinds[static_cast<size_t>(call.kind)], word_or_quoted(call.callee),
        call.kind == Call::Kind::If ? " else @" + word_or_quoted(call.otherwise) : "",
        fmt::join(args, ", "), call.kernel ? " " + loop::print(*call.kernel) : "");
  }

  std::ostream* weights_;
  size_t stored_ = 0;
  Printer printer_;
};

class ModuleParser : public Parser {
 public:
  ModuleParser(std::string_view text, std::filesystem::path weights)
      : Parser(text), weights_path_(std::move(weights)) {}

  Function function() {
    const Scope scope(*this);
    expect("func");
    Function result{take(Kind::Function, "an @name")};
    result.params = list("(", ")", [&] { return value(); });
    for (const Value& param : result.params) declare(param.tensor);
    expect("{");
    while (accept("assume")) {
      const Expr condition = expr();
      expect(",");
      result.assumptions.push_back({condition, take(Kind::String, "a reason")});
    }
    while (!accept("return")) result.body.push_back(binding());
    while (!accept("}")) {
      if (!result.results.empty()) expect(",");
      Result& returned = result.results.emplace_back(buffer(), "");
      returned.virtual_device = optional_device();
      if (accept("as")) returned.name = take(Kind::String, "a name");
    }
    return result;
  }

  VirtualDevice device() {
    VirtualDevice result;
    if (!accept("any")) result.kind = keyword<DeviceKind>(kDeviceKindNames);
    if (result.kind == DeviceKind::Cpu) result.id = 0;
    if (accept(":")) result.id = take_integer();
    if (!at("<")) return result;
    list("<", ">", [&] {
      if (at(Kind::String)) return (result.target = take(Kind::String, "a profile")).has_value();
      return (result.scope = keyword<MemoryScope>(kMemoryScopeNames)).has_value();
    });
    return result;
  }

 private:
  VirtualDevice optional_device() { return accept("on") ? device() : VirtualDevice{}; }
  Value value() { return {declaration(), optional_device(), {}, accept("cached")}; }

  Call call() {
    Call result{keyword<Call::Kind>(kCallKinds), take(Kind::Function, "an @name"), {}};
    if (result.kind == Call::Kind::If) {
      expect("else");
      result.otherwise = take(Kind::Function, "an @name");
    }
    result.args = list("(", ")", [&] { return buffer(); });
    if (result.kind == Call::Kind::Routine)
      result.kernel = std::make_shared<loop::Kernel>(loop::parse_kernel(*this));
    return result;
  }

  Binding binding() {
    Binding result;
    do {
      result.results.push_back(value());
    } while (accept(","));
    expect("=");
    if (accept("constant")) {
      result.op = Constant{constant(result.tensor()).bytes,
                           accept("replaceable") ? take(Kind::String, "a name") : ""};
    } else if (accept("device_copy")) {
      result.op = DeviceCopy{buffer(), optional_device()};
    } else if (accept("on_device")) {
      const Buffer source = buffer();
      expect(",");
      result.op = OnDevice{source, device(), accept("pins") ? keyword<Pins>(kPins) : Pins::Operand};
    } else if (accept("append")) {
      const auto next = [&]() -> Parser& {
        expect(",");
        return *this;
      };
      result.op = Append{buffer(), next().buffer(), next().index(), next().index()};
    } else if (accept("view")) {
      result.op = View{buffer()};
    } else if (contains(kCallKinds, peek().text)) {
      result.op = call();
    } else {
      result.op = parse_formula(*this, result.tensor());
    }
    Location location;
    if (accept("from"))
      location = list("(", ")", [&] { return take(Kind::String, "a node's name"); });
    for (Value& defined : result.results) {
      defined.location = location;
      declare(defined.tensor);
    }
    return result;
  }

  Constant constant(const Buffer& tensor) {
    const DType type = tensor.type();
    if (accept("stored")) {
      expect("(");
      const int64_t offset = take_integer();
      expect(")");
      const auto shape = static_shape(tensor.shape());
      if (!shape) fail("the constant %{} has a symbolic shape", tensor.name());
      if (weights_.size() == 0) weights_ = Bytes::map_file(weights_path_);
      return {weights_.slice(offset, byte_size(type, *shape))};
    }
    return constant_of(list("[", "]", [&] { return literal(type); }));
  }

  std::filesystem::path weights_path_;
  Bytes weights_;
};

}  // namespace

std::string print(const Module& module, std::ostream* weights) {
  ModulePrinter printer(weights);
  const auto functions = mapped(
      module.functions, [&](const Function& function) { return printer.function(function); });
  return fmt::format("{}{}", module.after.empty() ? "" : fmt::format("after {}\n\n", module.after),
                     fmt::join(functions, "\n"));
}

Module parse(std::string_view text, const std::filesystem::path& weights) {
  ModuleParser parser(text, weights);
  Module module;
  if (parser.accept("after")) module.after = parser.take(Lexer::Kind::Word, "a pass");
  while (!parser.at(Lexer::Kind::End)) {
    module.functions.push_back(parser.located([&] { return parser.function(); }));
  }
  verify(module);
  return module;
}

VirtualDevice parse_device(std::string_view text) {
  return in_context(fmt::format("device '{}'", text), [&] {
    ModuleParser parser(text, {});
    VirtualDevice device = parser.device();
    if (!parser.at(Lexer::Kind::End)) parser.expected("the end");
    return device;
  });
}

}  // namespace weft::graph
