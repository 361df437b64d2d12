#include "loop/words.h"

namespace weft::loop {
namespace {

Expr sixteen() { return constant(DType::U32, 16); }
Expr upper(const Expr& word) { return Expr::make(Op::Shr, {word, sixteen()}); }
Expr bits_of(const Expr& half) { return cast(DType::U32, bitcast(DType::U16, half)); }

}  // namespace

Expr half_of(DType type, const Expr& word, const Expr& which) {
  return bitcast(type, cast(DType::U16, select(eq(which, 0), word, upper(word))));
}

std::optional<std::pair<Expr, Expr>> source_of(const Expr& half) {
  if (!half.is(Op::Bitcast) || !half.arg(0).is(Op::Cast) || half.arg(0).arg(0).type() != DType::U32)
    return std::nullopt;
  const Expr& chosen = half.arg(0).arg(0);
  if (chosen.is(Op::Load)) return std::pair(chosen, Expr(0));
  if (chosen.is(Op::Shr) && chosen.arg(1) == sixteen()) return std::pair(chosen.arg(0), Expr(1));
  if (chosen.is(Op::Select) && chosen.arg(0).is(Op::Eq) && chosen.arg(0).arg(1) == 0 &&
      chosen.arg(2) == upper(chosen.arg(1)))
    return std::pair(chosen.arg(1), chosen.arg(0).arg(0));
  return std::nullopt;
}

Expr word_of(const Expr& first, const Expr& second) {
  if (first.is(Op::If) && second.is(Op::If) && first.arg(0) == second.arg(0))
    return if_else(first.arg(0), word_of(first.arg(1), second.arg(1)),
                   word_of(first.arg(2), second.arg(2)));
  const auto source = source_of(first);
  if (source && source->second == 0 && source_of(second) == std::pair(source->first, Expr(1)))
    return source->first;
  return bits_of(first) | Expr::make(Op::Shl, {bits_of(second), sixteen()});
}

std::optional<std::array<Expr, 2>> halves_of(const Expr& word) {
  if (word.type() != DType::U32 || !word.is(Op::Or) || !word.arg(1).is(Op::Shl) ||
      word.arg(1).arg(1) != sixteen())
    return std::nullopt;
  std::array<Expr, 2> halves = {word.arg(0), word.arg(1).arg(0)};
  for (Expr& half : halves) {
    if (!half.is(Op::Cast) || half.arg(0).type() != DType::U16 || !half.arg(0).is(Op::Bitcast))
      return std::nullopt;
    half = Expr(half.arg(0).arg(0));
  }
  return halves[0].type() == halves[1].type() ? std::optional(halves) : std::nullopt;
}

}  // namespace weft::loop
