#include "arith/printer.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "arith/visit.h"

namespace weft {
namespace {

/// Small integer subexpressions read better repeated than named.
bool deserves_name(const Expr& expr) {
  if (expr.args().empty()) return false;
  return (is_float(expr.type()) && !expr.is(Op::Load)) || node_count(expr) > 12;
}

}  // namespace

std::string quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string word_or_quoted(std::string_view name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  return !name.empty() && std::ranges::all_of(name, plain) ? std::string(name) : quoted(name);
}

std::string literal(const Scalar& value) {
  if (value.type() == DType::Bool) return value.integer() != 0 ? "true" : "false";
  if (!is_float(value.type())) return fmt::to_string(value.integer());
  if (std::isnan(value.real())) return "nan";
  std::string text = value.type() == DType::F64 ? fmt::to_string(value.real())
                                                : fmt::to_string(static_cast<float>(value.real()));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string format_as(const Expr& expr) {
  if (expr.is(Op::Symbol)) return expr.name();
  std::string text = Printer().expr(expr);
  std::erase_if(text, [](char c) { return c == '$' || c == '"'; });
  return text;
}

std::string Printer::Names::claim(const std::string& hint) {
  std::string name = hint;
  while (!taken_.try_emplace(name, 0).second) name = fmt::format("{}.{}", hint, ++taken_[hint]);
  return name;
}

std::string Printer::expr(const Expr& expr) {
  std::unordered_map<Expr, int> use_counts;
  std::vector<Expr> nodes;
  visit(expr, [&](const Expr& node) {
    nodes.push_back(node);
    for (const Expr& arg : node.args()) ++use_counts[arg];
  });
  std::erase_if(nodes, [&](const Expr& node) {
    return use_counts[node] < 2 || exprs_.contains(node) || !deserves_name(node);
  });
  std::string text;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const std::string value = operand(nodes[index], 0);
    exprs_[nodes[index]] = expr_names_.claim(fmt::format("t{}", index));
    text += fmt::format("let {} = {} in ", exprs_[nodes[index]], value);
  }
  text += operand(expr, 0);
  for (const Expr& node : nodes) release(node);
  return text;
}

std::string Printer::operand(const Expr& expr, int precedence) {
  if (const auto named = exprs_.find(expr); named != exprs_.end()) return named->second;
  const auto args = [&] {
    return fmt::to_string(
        fmt::join(mapped(expr.args(), [&](const Expr& arg) { return operand(arg, 0); }), ", "));
  };
  switch (expr.op()) {
    case Op::Constant: {
      const DType type = expr.type();
      const bool implied = type == DType::Bool || type == DType::I64 || type == DType::F32;
      return implied ? literal(expr.value()) : fmt::format("{}({})", type, literal(expr.value()));
    }
    case Op::Symbol: return "$" + word_or_quoted(expr.name());
    case Op::Var: return exprs_[expr] = expr_names_.claim(expr.name());
    case Op::Load: return fmt::format("{}[{}]", name(expr.buffer()), args());
    case Op::Cast: return fmt::format("{}({})", expr.type(), args());
    case Op::Bitcast: return fmt::format("bitcast({}, {})", expr.type(), args());
    default: break;
  }
  for (const InfixOperator& infix : kInfixOperators) {
    if (!expr.is(infix.op)) continue;
    const std::string left = operand(expr.arg(0), infix.precedence);
    const std::string text =
        fmt::format("{} {} {}", left, infix.text, operand(expr.arg(1), infix.precedence + 1));
    return infix.precedence < precedence ? "(" + text + ")" : text;
  }
  return fmt::format("{}({})", name_of(expr.op()), args());
}

std::string Printer::list(const std::vector<Expr>& exprs) {
  return fmt::to_string(
      fmt::join(mapped(exprs, [&](const Expr& item) { return expr(item); }), ", "));
}

std::string Printer::axis(const Axis& axis) {
  const std::string var = expr(axis.var);
  return fmt::format("{} < {}", var, expr(axis.extent));
}

std::string Printer::name(const Buffer& buffer) {
  std::string& text = buffers_[buffer];
  if (text.empty()) text = "%" + word_or_quoted(buffer_names_.claim(buffer.name()));
  return text;
}

std::string Printer::declaration(const Buffer& buffer) {
  return fmt::format("{}: {}[{}]", name(buffer), buffer.type(), list(buffer.shape()));
}

Printer Printer::without_vars() const {
  Printer inner;
  inner.buffers_ = buffers_;
  inner.buffer_names_ = buffer_names_;
  return inner;
}

void Printer::release(const Expr& var) {
  if (const auto named = exprs_.extract(var)) expr_names_.release(named.mapped());
}

}  // namespace weft
