#pragma once

#include <unordered_set>

#include "arith/expr.h"

namespace weft {

/// Writes the text that both IRs share, and keeps distinct variables and buffers apart by name.
class Printer {
 public:
  /// A subexpression with several uses gets a name: `let t = x[i] + 1.0 in t * t`.
  std::string expr(const Expr& expr);
  std::string list(const std::vector<Expr>& exprs);
  /// "i < 8"
  std::string axis(const Axis& axis);
  /// "%x"
  std::string name(const Buffer& buffer);
  /// "%x: f32[2, $n]"
  std::string declaration(const Buffer& buffer);

  /// A printer with the same buffer names, for text that cannot see this one's variables.
  Printer without_vars() const;
  /// Lets a later variable reuse the name of one whose scope has ended.
  void release(const Expr& var);

 private:
  /// Hands out names, numbering the repeats.
  class Names {
   public:
    std::string claim(const std::string& hint);
    void release(const std::string& name) { taken_.erase(name); }

   private:
    std::unordered_map<std::string, int> taken_;  // With the last number tried after each.
  };

  std::string operand(const Expr& expr, int precedence);

  std::unordered_map<Expr, std::string> exprs_;
  std::unordered_map<Buffer, std::string> buffers_;
  Names expr_names_;
  Names buffer_names_;
};

/// A string literal that reads back as `text`.
std::string quoted(std::string_view text);
/// `name` as it stands if it is a plain word, and quoted otherwise.
std::string word_or_quoted(std::string_view name);
/// The number alone, without its type.
std::string literal(const Scalar& value);

/// For messages. Symbols go without their sigil, as the model's author wrote them.
std::string format_as(const Expr& expr);

/// The operators of IR text. A higher precedence binds tighter.
struct InfixOperator {
  std::string_view text;
  Op op;
  int precedence;
};
inline constexpr std::array<InfixOperator, 12> kInfixOperators = {{{"|", Op::Or, 1},
                                                                   {"^", Op::Xor, 2},
                                                                   {"&", Op::And, 3},
                                                                   {"==", Op::Eq, 4},
                                                                   {"!=", Op::Ne, 4},
                                                                   {"<", Op::Lt, 4},
                                                                   {"<=", Op::Le, 4},
                                                                   {"+", Op::Add, 5},
                                                                   {"-", Op::Sub, 5},
                                                                   {"*", Op::Mul, 6},
                                                                   {"/", Op::Div, 6},
                                                                   {"%", Op::Mod, 6}}};

}  // namespace weft

/// Without this, fmt would put the expressions of a shape in quotes.
template <>
struct fmt::formatter<weft::Expr> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const weft::Expr& expr, format_context& context) {
    return fmt::format_to(context.out(), "{}", format_as(expr));
  }
};
