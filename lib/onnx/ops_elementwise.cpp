/// Operators that work on each element by itself.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

Expr exp(const Expr& x) { return call(Op::Exp, x); }
Expr tanh(const Expr& x) { return call(Op::Tanh, x); }
Expr abs(const Expr& x) { return call(Op::Abs, x); }
Expr sqrt(const Expr& x) { return call(Op::Sqrt, x); }
Expr if_negative(const Expr& x, const Expr& negative, const Expr& otherwise) {
  return select(lt(x, like(x, 0)), negative, otherwise);
}

/// log(1 + x), without a loss of digits for small x.
Expr log1p(const Expr& x) {
  const Expr sum = like(x, 1) + x;
  return select(eq(sum, like(x, 1)) | eq(x, like(x, INFINITY)), x,
                call(Op::Log, sum) * (x / (sum - like(x, 1))));
}

Expr softplus(const Expr& x) { return max(x, like(x, 0)) + log1p(exp(-abs(x))); }

/// Inverts a large argument, and halves the angle twice, so that Taylor's series is short.
Expr atan(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr large = lt(one, abs(x));
  Expr t = select(large, one / abs(x), abs(x));
  for (int halving = 0; halving < 2; ++halving) t = t / (one + sqrt(one + t * t));
  Expr sum = like(x, 0);
  for (int term = x.type() == DType::F64 ? 11 : 5; term-- > 0;)
    sum = like(x, 4.0 / (2 * term + 1)) - t * t * sum;
  const Expr size = select(large, like(x, std::numbers::pi / 2) - t * sum, t * sum);
  return if_negative(x, -size, size);
}

/// exp(|x|) / 2, which is finite a little further than exp is.
Expr half_exp(const Expr& x) {
  const Expr root = exp(abs(x) * like(x, 0.5));
  return root * like(x, 0.5) * root;
}

Expr cosh(const Expr& x) { return half_exp(x) + like(x, 0.25) / half_exp(x); }

/// log(x + sqrt(x^2 + 1)) for x >= 0, or the same with x^2 - 1, given the first's or second's
/// excess over 1.
Expr inverse_hyperbolic(const Expr& x, const Expr& excess) {
  return select(lt(like(x, 1e9), x), call(Op::Log, x) + like(x, std::numbers::ln2), log1p(excess));
}

Expr hard_sigmoid(const Expr& x, double alpha, double beta) {
  return clamp(x * like(x, alpha) + like(x, beta), like(x, 0), like(x, 1));
}

Expr power(const Expr& base, const Expr& exponent) {
  if (exponent.is(Op::Constant)) {
    const double number = exponent.value().real();
    if (number == 1) return base;
    if (number == 2) return base * base;
    if (number == 3) return base * base * base;
  }
  if (is_integer(base.type()) && is_integer(exponent.type())) {
    // By squaring, which is exact. Any larger exponent overflows, except on 0, 1 and -1.
    const Expr count = cast(DType::I64, exponent);
    const Expr bits = select(lt(count, 64) & le(0, count), count, 62 + count % 2);
    Expr result = like(base, 1);
    Expr square = base;
    for (int bit = 1; bit < 64; bit *= 2, square = square * square) {
      result = select(ne(bits & bit, 0), result * square, result);
    }
    return select(lt(count, 0) & ne(call(Op::Abs, base), like(base, 1)), like(base, 0), result);
  }
  const DType type =
      is_float(base.type()) && exponent.type() != DType::F64 ? base.type() : DType::F64;
  return cast(base.type(), Expr::make(Op::Pow, {cast(type, base), cast(type, exponent)}));
}

Outputs import_pow(Node& node) {
  const std::vector<Expr>* exponent = node.graph.known().elements(node.input(1));
  return graph::elementwise(node.graph, node.inputs(), [&](const Elements& x) {
    return power(x[0], exponent != nullptr && exponent->size() == 1
                           ? graph::widened(exponent->front())
                           : x[1]);
  });
}

Outputs import_clip(Node& node) {
  return graph::elementwise(node.graph, {node.input(0)}, [&](const Elements& x) {
    // A bound that is left out is the last finite number of the type.
    const DType type = node.input(0).type();
    const double most = type == DType::F16    ? 65504
                        : type == DType::BF16 ? 0x1.fep127
                        : type == DType::F32  ? FLT_MAX
                                              : DBL_MAX;
    const auto bound = [&](std::string_view name, size_t input, double otherwise) {
      if (node.has_input(input)) return graph::widened(node.scalar(input));
      return like(x[0], node.real(name, is_float(type) ? otherwise : otherwise * INFINITY));
    };
    return clamp(x[0], bound("min", 1, -most), bound("max", 2, most));
  });
}

Outputs import_dropout(Node& node) {
  if (node.has_input(2) && node.integers(2) != std::vector<int64_t>{0})
    fail("training mode is not supported");
  const DType mask = node.opset >= 10 ? DType::Bool : node.input(0).type();
  return std::vector{node.input(0), node.graph.map(node.input(0).shape(), [&](const Indices&) {
                       return constant(mask, 1);
                     })};
}

void add_arithmetic(OperatorTable& table) {
  const auto fixed = [&](const char* name, size_t arity, auto function) {
    table[name] = [=](Node& node) {
      const auto operands =
          mapped(axis_range(0, arity), [&](int64_t index) { return node.input(index); });
      return graph::elementwise(node.graph, operands,
                                [&](const Elements& x) { return function(node, x); });
    };
  };
  for (const auto& [name, op] :
       std::initializer_list<std::pair<const char*, Op>>{{"Add", Op::Add},
                                                         {"Sub", Op::Sub},
                                                         {"Mul", Op::Mul},
                                                         {"Equal", Op::Eq},
                                                         {"Less", Op::Lt},
                                                         {"LessOrEqual", Op::Le},
                                                         {"And", Op::And},
                                                         {"Or", Op::Or},
                                                         {"Xor", Op::Xor},
                                                         {"BitwiseAnd", Op::And},
                                                         {"BitwiseOr", Op::Or},
                                                         {"BitwiseXor", Op::Xor}}) {
    fixed(name, 2, [op](Node&, const Elements& x) { return Expr::make(op, x); });
  }
  fixed("Div", 2, [](Node&, const Elements& x) { return truncating_div(x[0], x[1]); });
  fixed("Greater", 2, [](Node&, const Elements& x) { return lt(x[1], x[0]); });
  fixed("GreaterOrEqual", 2, [](Node&, const Elements& x) { return le(x[1], x[0]); });
  fixed("PRelu", 2, [](Node&, const Elements& x) { return if_negative(x[0], x[0] * x[1], x[0]); });
  fixed("BitShift", 2, [](Node& node, const Elements& x) {
    const Expr shifted =
        Expr::make(node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Op::Shl : Op::Shr, x);
    return select(lt(x[1], like(x[1], 8.0 * static_cast<double>(size_of(x[0].type())))), shifted,
                  like(x[0], 0));
  });
  fixed("Where", 3, [](Node&, const Elements& x) { return select(x[0], x[1], x[2]); });
  fixed("Mod", 2, [](Node& node, const Elements& x) {
    if (is_float(x[0].type()) || node.integer("fmod", 0) == 0) return x[0] % x[1];
    return x[0] - truncating_div(x[0], x[1]) * x[1];
  });

  const auto variadic = [&](const char* name, Op op, bool averages = false) {
    table[name] = [=](Node& node) {
      Buffer result = node.input(0);
      const std::vector<Buffer> operands = node.inputs();
      for (size_t index = 1; index < operands.size(); ++index) {
        result = graph::elementwise(node.graph, {result, operands[index]},
                                    [&](const Elements& x) { return Expr::make(op, x); });
      }
      if (!averages) return result;
      return graph::elementwise(node.graph, {result}, [&](const Elements& x) {
        return x[0] / cast(x[0].type(), operands.size());
      });
    };
  };
  variadic("Sum", Op::Add);
  variadic("Mean", Op::Add, true);
  variadic("Min", Op::Min);
  variadic("Max", Op::Max);
  table["Pow"] = import_pow;
}

void add_unary(OperatorTable& table) {
  const auto unary = [&](const char* name, auto function) {
    table[name] = [=](Node& node) {
      return graph::elementwise(node.graph, {node.input(0)},
                                [&](const Elements& x) { return function(node, x[0]); });
    };
  };
  for (const auto& [name, op] :
       std::initializer_list<std::pair<const char*, Op>>{{"Neg", Op::Neg},
                                                         {"Abs", Op::Abs},
                                                         {"Floor", Op::Floor},
                                                         {"Ceil", Op::Ceil},
                                                         {"Round", Op::Round},
                                                         {"Sqrt", Op::Sqrt},
                                                         {"Exp", Op::Exp},
                                                         {"Log", Op::Log},
                                                         {"Erf", Op::Erf},
                                                         {"Tanh", Op::Tanh},
                                                         {"Sin", Op::Sin},
                                                         {"Cos", Op::Cos}}) {
    unary(name, [op](Node&, const Expr& x) { return call(op, x); });
  }
  unary("Not", [](Node&, const Expr& x) { return logical_not(x); });
  unary("IsNaN", [](Node&, const Expr& x) { return ne(x, x); });
  unary("IsInf", [](Node& node, const Expr& x) {
    return (eq(x, like(x, INFINITY)) & boolean(node.integer("detect_positive", 1) != 0)) |
           (eq(x, like(x, -INFINITY)) & boolean(node.integer("detect_negative", 1) != 0));
  });
  unary("Sign", [](Node&, const Expr& x) {
    const Expr zero_or_nan = select(eq(x, like(x, 0)), like(x, 0), x);
    return if_negative(x, like(x, -1), select(lt(like(x, 0), x), like(x, 1), zero_or_nan));
  });
  unary("Reciprocal", [](Node&, const Expr& x) { return like(x, 1) / x; });
  unary("Relu", [](Node&, const Expr& x) { return max(x, like(x, 0)); });
  unary("LeakyRelu", [](Node& node, const Expr& x) {
    return if_negative(x, x * like(x, node.real("alpha", 0.01F)), x);
  });
  unary("Elu", [](Node& node, const Expr& x) {
    return if_negative(x, like(x, node.real("alpha", 1)) * (exp(x) - like(x, 1)), x);
  });
  unary("Sigmoid", [](Node&, const Expr& x) { return sigmoid(x); });
  unary("HardSigmoid", [](Node& node, const Expr& x) {
    return hard_sigmoid(x, node.real("alpha", 0.2F), node.real("beta", 0.5));
  });
  unary("HardSwish", [](Node&, const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
  unary("Softplus", [](Node&, const Expr& x) { return softplus(x); });
  unary("Mish", [](Node&, const Expr& x) { return x * tanh(softplus(x)); });
  unary("Gelu", [](Node& node, const Expr& x) {
    return gelu(x, node.choice("approximate", {"none", "tanh"}) == "tanh");
  });
  unary("BitwiseNot", [](Node&, const Expr& x) {
    return Expr::make(Op::Xor, {x, Scalar::of_integer(x.type(), -1)});
  });
  unary("Tan", [](Node&, const Expr& x) { return call(Op::Sin, x) / call(Op::Cos, x); });
  unary("Atan", [](Node&, const Expr& x) { return atan(x); });
  unary("Asin",
        [](Node&, const Expr& x) { return atan(x / sqrt((like(x, 1) - x) * (like(x, 1) + x))); });
  unary("Acos", [](Node&, const Expr& x) {
    return like(x, 2) * atan(sqrt((like(x, 1) - x) / (like(x, 1) + x)));
  });
  unary("Cosh", [](Node&, const Expr& x) { return cosh(x); });
  unary("Sinh", [](Node&, const Expr& x) { return tanh(x) * cosh(x); });
  unary("Asinh", [](Node&, const Expr& x) {
    const Expr size =
        inverse_hyperbolic(abs(x), abs(x) + x * x / (like(x, 1) + sqrt(like(x, 1) + x * x)));
    return if_negative(x, -size, size);
  });
  unary("Acosh", [](Node&, const Expr& x) {
    const Expr over = x - like(x, 1);
    return inverse_hyperbolic(x, over + sqrt(over) * sqrt(x + like(x, 1)));
  });
  unary("Atanh", [](Node&, const Expr& x) { return like(x, 0.5) * (log1p(x) - log1p(-x)); });
}

}  // namespace

Expr gelu(const Expr& x, bool by_tanh) {
  const Expr curve =
      by_tanh ? tanh(like(x, std::sqrt(2 / std::numbers::pi)) * (x + like(x, 0.044715) * x * x * x))
              : call(Op::Erf, x * like(x, 1 / std::numbers::sqrt2));
  return x * like(x, 0.5) * (curve + like(x, 1));
}

void add_elementwise_operators(OperatorTable& table) {
  table["BitCast"] = [](Node& node) {
    const Buffer& x = node.input(0);
    const DType type = dtype_from_onnx(node.attribute<int64_t>("to"));
    return node.graph.map(x.shape(), [&](const Indices& i) {
      const Expr bits = x.type() == DType::Bool ? cast(DType::U8, x(i)) : x(i);
      return cast(type, bitcast(type == DType::Bool ? DType::U8 : type, bits));
    });
  };
  add_arithmetic(table);
  add_unary(table);
  table["Clip"] = import_clip;
  table["Dropout"] = import_dropout;
  table["Identity"] = [](Node& node) { return node.operands(); };
  table["Cast"] = [](Node& node) {
    return graph::convert(node.graph, node.input(0),
                          dtype_from_onnx(node.attribute<int64_t>("to")));
  };
  table["CastLike"] = [](Node& node) {
    return graph::convert(node.graph, node.input(0), node.input(1).type());
  };
}

}  // namespace weft::onnx_import
