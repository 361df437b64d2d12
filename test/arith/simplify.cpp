#include "arith/simplify.h"

#include <random>

#include "support.h"

namespace weft {
namespace {

Expr random_index(std::mt19937& random, const std::vector<Expr>& leaves, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    return random() % 3 == 0 ? Expr(static_cast<int>(random() % 13) - 3)
                             : leaves[random() % leaves.size()];
  }
  const Op op = std::array{
      Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max}[random() % 8];
  const Expr a = random_index(random, leaves, depth - 1);
  if (op != Op::Div && op != Op::Mod)
    return Expr::make(op, {a, random_index(random, leaves, depth - 1)});
  return Expr::make(op, {a, random() % 4 == 0 ? leaves.back() : Expr(random() % 8 + 1)});
}

TEST_CASE("the simplifier undoes splits and reshapes") {
  const Expr n = Expr::symbol("n");
  const Expr o = Expr::var("o");
  const Expr i = Expr::var("i");
  Simplifier simplify({{o, n}, {i, 8}});
  CHECK(simplify((o * 8 + i) / 8) == o);
  CHECK(simplify((o * 8 + i) % 8) == i);
  CHECK(simplify(o / 3 * 3 + o % 3) == o);
  CHECK(simplify(min(o, n - 1)) == o);
  CHECK(simplify.proves(lt(o * 8 + i, n * 8)));
  CHECK_FALSE(simplify.proves(lt(o * 8 + i, n * 7)));
}

TEST_CASE("float arithmetic keeps NaN and signed zeros") {
  const Expr x = Buffer("x", DType::F32, {})({});
  const Expr zero = constant(DType::F32, 0);
  for (const Expr& expr : {x * zero, x + zero, x - x, eq(x, x)})
    CHECK(simplify(expr).args().size() == 2);
}

TEST_CASE("simplified indices, their ranges and their relaxations agree with evaluation") {
  std::mt19937 random(1);
  const Expr n = Expr::symbol("n");
  const Expr i = Expr::var("i");
  const Expr j = Expr::var("j");
  for (int trial = 0; trial < 5000; ++trial) {
    const Expr expr = random_index(random, {i, j, n}, 4);
    Simplifier simplify({{i, n}, {j, 6}});
    const Range range = simplify.range_of(expr);
    const Interval relaxed = simplify.relax(expr, {j});
    bool sound = true;
    for (int point = 0; point < 12; ++point) {
      const auto extent = random() % 20 + 1;
      const ExprMap values = {{n, extent}, {i, random() % extent}, {j, point % 6}};
      const auto at = [&](const Expr& e) { return substitute(e, values).value().integer(); };
      const int64_t value = at(expr);
      sound = sound && at(simplify(expr)) == value && range.min <= value && value <= range.max &&
              (!relaxed.min || at(relaxed.min) <= value) &&
              (!relaxed.max || value <= at(relaxed.max));
    }
    INFO(format_as(expr) << " => " << format_as(simplify(expr)));
    REQUIRE(sound);
  }
}

}  // namespace
}  // namespace weft
