#include "loop/text.h"

namespace weft::loop {
namespace {

constexpr std::array<std::string_view, 6> kLoopKinds = {"serial",     "parallel", "thread",
                                                        "vectorized", "unrolled", "pipelined"};
constexpr std::array<std::string_view, 3> kDimensions = {"", ".y", ".z"};
constexpr std::array<std::string_view, 3> kScopes = {"local", "shared", "tile"};
constexpr std::array<std::string_view, 4> kTileOps = {"fill", "load", "multiply_add", "store"};

class KernelPrinter {
 public:
  std::string print(const Kernel& kernel) {
    const auto declare = [&](const std::vector<Buffer>& buffers) {
      return mapped(buffers, [&](const Buffer& buffer) { return printer_.declaration(buffer); });
    };
    text_ = fmt::format("kernel @{}({})", word_or_quoted(kernel.name),
                        fmt::join(declare(kernel.inputs), ", "));
    text_ += fmt::format(" -> ({})", fmt::join(declare(kernel.outputs), ", "));
    print(kernel.body, 0);
    return text_ + "\n";
  }

 private:
  void print(const Body& body, int indent) {
    text_ += " {\n";
    for (const Stmt& stmt : body) {
      text_.append(indent + 2, ' ');
      text_ += std::visit([&](const auto& node) { return head(node); }, stmt.node);
      if (stmt.as<For>() || stmt.as<If>() || stmt.as<Tile>()) print(stmt.body, indent + 2);
      if (const auto* loop = stmt.as<For>()) printer_.release(loop->axis.var);
      text_ += "\n";
    }
    text_.append(indent, ' ') += "}";
  }

  std::string head(const For& loop) {
    std::string text = "for " + printer_.axis(loop.axis);
    if (loop.kind != LoopKind::Serial)
      text += fmt::format(" {}{}", kLoopKinds[size_t(loop.kind)], kDimensions[loop.dimension]);
    return loop.reduces ? text + " reduces" : text;
  }
  static std::string head(const Barrier& /*barrier*/) { return "barrier"; }
  std::string head(const If& branch) { return "if " + printer_.expr(branch.condition); }
  std::string head(const Allocate& allocate) {
    return fmt::format("allocate {} {}", printer_.declaration(allocate.buffer),
                       kScopes[size_t(allocate.scope)]);
  }
  std::string head(const Store& store) {
    const std::string indices = printer_.list(store.target.args());
    return fmt::format("{}[{}] = {}", printer_.name(store.target.buffer()), indices,
                       printer_.expr(store.value));
  }
  std::string head(const Block& block) {
    const std::string bindings = printer_.list(block.bindings);
    Printer inner = printer_.without_vars();
    return fmt::format("block {} at [{}] = {}", printer_.name(block.buffer), bindings,
                       print_formula(inner, block.formula));
  }
  static std::string head(const Tile& tile) {
    return fmt::format("tile {}", kTileOps[size_t(tile.op)]);
  }
  std::string head(const Prefetch& prefetch) {
    return fmt::format("prefetch {}, {}", printer_.name(prefetch.buffer),
                       printer_.expr(prefetch.offset));
  }

  Printer printer_;
  std::string text_;
};

class KernelParser : public Parser {
 public:
  explicit KernelParser(const Lexer& start) : Parser("") { static_cast<Lexer&>(*this) = start; }

  Kernel kernel() {
    const Scope scope(*this);
    const auto parameter = [&] { return declare(declaration()); };
    Kernel result;
    expect("kernel");
    result.name = take(Kind::Function, "an @name");
    result.inputs = list("(", ")", parameter);
    expect("->");
    result.outputs = list("(", ")", parameter);
    result.body = body();
    return result;
  }

 private:
  Body body() {
    const Nesting nesting(*this);
    const Scope scope(*this);
    Body result;
    expect("{");
    while (!accept("}")) result.push_back(statement());
    return result;
  }

  Stmt statement() {
    if (accept("for")) {
      const Scope scope(*this);
      For loop{axis()};
      for (size_t kind = 0; kind < kLoopKinds.size(); ++kind) {
        for (size_t dimension = 0; dimension < kDimensions.size(); ++dimension) {
          if (accept(fmt::format("{}{}", kLoopKinds[kind], kDimensions[dimension])))
            loop = {loop.axis, LoopKind(kind), false, dimension};
        }
      }
      loop.reduces = accept("reduces");
      return {loop, body()};
    }
    if (accept("barrier")) return {Barrier{}};
    if (accept("if")) return {If{expr()}, body()};
    if (accept("tile")) return {Tile{keyword<TileOp>(kTileOps)}, body()};
    if (accept("allocate"))
      return {Allocate{declare(declaration()), keyword<loop::Scope>(kScopes)}};
    if (accept("prefetch")) {
      const Buffer source = buffer();
      expect(",");
      return {Prefetch{source, index()}};
    }
    if (accept("block")) {
      const Buffer result = buffer();
      expect("at");
      std::vector<Expr> bindings = indices();
      expect("=");
      return {Block{result, parse_formula(*this, result), std::move(bindings)}};
    }
    if (!at(Kind::Buffer)) expected("a statement");
    const Buffer destination = buffer();
    const Expr target = destination(indices());
    expect("=");
    return {Store{target, expr()}};
  }
};

}  // namespace

std::string print(const Kernel& kernel) { return KernelPrinter().print(kernel); }

Kernel parse_kernel(Lexer& lexer) {
  KernelParser parser(lexer);
  Kernel kernel = parser.located([&] { return parser.kernel(); });
  lexer = static_cast<const Lexer&>(parser);
  verify(kernel);
  return kernel;
}

std::vector<Kernel> parse(std::string_view text) {
  Lexer lexer(text);
  std::vector<Kernel> kernels;
  while (!lexer.at(Lexer::Kind::End)) kernels.push_back(parse_kernel(lexer));
  return kernels;
}

}  // namespace weft::loop
