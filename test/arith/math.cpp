#include "arith/math.h"

#include <cmath>

#include "arith/visit.h"
#include "support.h"

namespace weft {
namespace {

const Expr kX = Buffer("x", DType::F32, {})({});

double at(const Expr& expr, double x) {
  return substitute(expr, {{kX, constant(DType::F32, x)}}).value().real();
}

TEST_CASE("exp, erf and tanh are good to a few units in the last place") {
  const Expr exact = Expr::make(GENERATE(Op::Exp, Op::Erf, Op::Tanh), {kX});
  const Expr expanded = expand_math(exact);
  double worst = 0;
  for (int step = -700; step <= 700; ++step) {
    const double x = std::pow(step / 700.0, 3) * 87 + 1e-9;
    worst = std::max(worst, std::abs(at(expanded, x) / at(exact, x) - 1));
  }
  CHECK(worst < 5e-7);
  for (const double x : {-INFINITY, -200.0F, 0.0F, 200.0F, INFINITY})
    CHECK(at(expanded, x) == at(exact, x));
  CHECK(std::isnan(at(expanded, NAN)));
}

TEST_CASE("a GPU's log, sin and cos hold over the whole range of float32") {
  const Op op = GENERATE(Op::Log, Op::Sin, Op::Cos);
  const Expr exact = Expr::make(op, {kX});
  const Expr expanded = expand_gpu_math(exact);
  double worst = 0;
  for (int step = -500; step < 500; ++step) {
    const double x = std::pow(1.193, step) * (op != Op::Log && step % 2 == 0 ? -1 : 1);
    worst = std::max(
        worst, std::abs(at(expanded, x) - at(exact, x)) / std::max(std::abs(at(exact, x)), 0.01));
  }
  CHECK(worst < 1e-6);
}

TEST_CASE("a GPU's pow has C's special cases") {
  const std::array<double, 12> values = {-INFINITY, -3,  -2, -1, -0.5,     -0.0,
                                         0,         0.3, 1,  37, INFINITY, NAN};
  for (const double y : values) {
    const Expr exact = Expr::make(Op::Pow, {kX, constant(DType::F32, y)});
    const Expr expanded = expand_gpu_math(exact);
    for (const double x : values) {
      const double got = at(expanded, x);
      const double wanted = at(exact, x);
      INFO(x << " to the " << y << " gives " << got);
      CHECK((got == wanted || std::abs(got / wanted - 1) < 2e-6 ||
             (std::isnan(got) && std::isnan(wanted))));
    }
  }
}

TEST_CASE("the halves of a split float add up to it") {
  const auto [high, low] = split_float(kX);
  for (const float x : {1.2345678F, -3.4028e38F, 7.654321e-30F}) {
    CHECK(std::isfinite(at(high, x)));
    CHECK(std::abs((at(high, x) + at(low, x)) / x - 1) < 0x1p-15);
  }
  CHECK(at(high, -INFINITY) == -1);
  CHECK(at(low, -INFINITY) == -INFINITY);
}

}  // namespace
}  // namespace weft
