#include "arith/parser.h"

#include <charconv>

#include "arith/printer.h"

namespace weft {

Parser::Nesting::Nesting(Parser& parser) : depth_(parser.depth_) {
  constexpr int kMaxDepth = 500;
  if (++depth_ > kMaxDepth) fail("the text nests more than {} levels deep", kMaxDepth);
}

Expr Parser::expr() {
  const Scope scope(*this);
  while (accept("let")) {
    const std::string name = take(Kind::Word, "a name");
    expect("=");
    define(name, binary(0));
    expect("in");
  }
  return binary(0);
}

Expr Parser::binary(int precedence) {
  Expr left = primary();
  while (true) {
    const auto infix = std::ranges::find_if(kInfixOperators, [&](const InfixOperator& candidate) {
      return at(candidate.text) && candidate.precedence >= precedence;
    });
    if (infix == kInfixOperators.end()) return left;
    expect(infix->text);
    left = Expr::make(infix->op, {left, binary(infix->precedence + 1)});
  }
}

bool Parser::at_literal() const { return at(Kind::Number) || at("-") || at("inf") || at("nan"); }

Expr Parser::primary() {
  const Nesting nesting(*this);
  if (at_literal()) {
    Lexer ahead = *this;
    ahead.accept("-");
    const bool whole = ahead.peek().text.find_first_not_of("0123456789") == std::string::npos;
    return literal(whole ? DType::I64 : DType::F32);
  }
  if (at("true") || at("false")) return literal(DType::Bool);
  if (at(Kind::Symbol)) return Expr::symbol(take(Kind::Symbol, "a symbol"));
  if (at(Kind::Buffer)) {
    const Buffer source = buffer();
    return source(indices());
  }
  if (accept("(")) {
    Expr inner = expr();
    expect(")");
    return inner;
  }
  const std::string name = take(Kind::Word, "an expression");
  if (at("(")) return call(name);
  if (!names_[name]) fail("'{}' is not defined", name);
  return names_[name];
}

Expr Parser::call(const std::string& name) {
  if (const auto type = dtype_named(name)) {
    expect("(");
    // A lone literal is read at full precision, not as a float32 first.
    Lexer ahead = *this;
    ahead.accept("-");
    const bool lone = *type == DType::F64 && ahead.at(Kind::Number) &&
                      !ahead.take(Kind::Number, "a number").empty() && ahead.at(")");
    const Expr value = lone ? literal(*type) : expr();
    expect(")");
    return cast(*type, value);
  }
  if (name == "bitcast") {
    expect("(");
    const DType type = dtype();
    expect(",");
    const Expr value = expr();
    expect(")");
    return bitcast(type, value);
  }
  const auto op = op_named(name);
  if (!op || *op <= Op::Bitcast) fail("unknown function '{}'", name);
  return Expr::make(*op, list("(", ")", [&] { return expr(); }));
}

Scalar Parser::literal(DType type) {
  if (type == DType::Bool) {
    if (accept("true")) return Scalar::of_integer(type, 1);
    expect("false");
    return Scalar::of_integer(type, 0);
  }
  std::string text = accept("-") ? "-" : "";
  text += take(at("inf") || at("nan") ? Kind::Word : Kind::Number, "a number");
  const auto read = [&](auto value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || *end != '\0') fail("'{}' is not a valid {}", text, type);
    return value;
  };
  if (!is_float(type)) return Scalar::of_integer(type, read(int64_t{}));
  return Scalar::of_real(type, type == DType::F64 ? read(double{}) : read(float{}));
}

Expr Parser::index() {
  Expr value = expr();
  if (value.type() != DType::I64) fail("expected an i64, found {}", value.type());
  return value;
}

std::vector<Expr> Parser::indices() {
  return list("[", "]", [&] { return index(); });
}

DType Parser::dtype() {
  const std::string name = take(Kind::Word, "an element type");
  const auto type = dtype_named(name);
  if (!type) fail("unknown element type '{}'", name);
  return *type;
}

Buffer Parser::buffer() {
  const std::string name = take(Kind::Buffer, "a %name");
  if (!buffers_[name]) fail("%{} is not defined", name);
  return buffers_[name];
}

Buffer Parser::declaration() {
  std::string name = take(Kind::Buffer, "a %name");
  expect(":");
  const DType type = dtype();
  return {std::move(name), type, indices()};
}

Axis Parser::axis() {
  const std::string name = take(Kind::Word, "a variable");
  expect("<");
  const Expr extent = index();
  return {define(name, Expr::var(name)), extent};
}

Op Parser::combiner() {
  const auto op = op_named(peek().text);
  if (op != Op::Add && op != Op::Mul && op != Op::Min && op != Op::Max) {
    expected("add, mul, min or max");
  }
  take(Kind::Word, "an operation");
  return op.value_or(Op::Add);
}

Expr Parser::new_var() {
  const std::string name = take(Kind::Word, "a variable");
  return define(name, Expr::var(name));
}

Expr Parser::define(const std::string& name, const Expr& value) {
  undo_.emplace_back(
      [this, name, old = std::exchange(names_[name], value)] { names_[name] = old; });
  return value;
}

Buffer Parser::declare(const Buffer& buffer) {
  Buffer& slot = buffers_[buffer.name()];
  undo_.emplace_back([&slot, old = std::exchange(slot, buffer)] { slot = old; });
  return buffer;
}

}  // namespace weft
