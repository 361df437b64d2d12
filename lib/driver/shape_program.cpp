#include "driver/shape_program.h"

namespace weft::driver {

using artifact::Opcode;

ShapeProgram::ShapeProgram(const std::vector<graph::Value>& params, ShapeProgram* outer)
    : outer_(outer) {
  if (outer != nullptr) return;
  for (int64_t input = 0; input < std::ssize(params); ++input) {
    const Shape& shape = params[input].tensor.shape();
    for (uint32_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is(Op::Symbol) && !registers_.contains(shape[axis])) {
        registers_[shape[axis]] = append(Opcode::InputExtent, input, axis);
      }
    }
  }
}

uint32_t ShapeProgram::add(const Expr& expr) {
  if (const auto found = registers_.find(expr); found != registers_.end()) return found->second;
  const uint32_t result = translate(expr);
  return registers_[expr] = result;
}

uint32_t ShapeProgram::translate(const Expr& expr) {
  if (expr.is(Op::Symbol) && outer_ != nullptr) return append(Opcode::Outer, outer_->add(expr));
  if (expr.is(Op::Symbol)) fail("no input has the extent {}", expr);
  if (is_float(expr.type()))
    fail("the extent {} needs float arithmetic; pin it with --shape or --dim", expr);
  if (const auto value = expr.as_integer()) return append(Opcode::Constant, *value);
  if (expr.is(Op::Cast) && expr.type() == DType::Bool)
    return add(ne(expr.arg(0), constant(expr.arg(0).type(), 0)));
  // Extents fit 32 bits, so a cast to that or more changes nothing.
  if (expr.is(Op::Cast) && size_of(expr.type()) >= 4) return add(expr.arg(0));
  if (expr.is(Op::Neg)) return add(constant(expr.type(), 0) - expr.arg(0));
  if (expr.is(Op::Abs)) return add(max(expr.arg(0), -expr.arg(0)));

  static const std::unordered_map<Op, Opcode> opcodes = {
      {Op::Add, Opcode::Add},  {Op::Sub, Opcode::Sub}, {Op::Mul, Opcode::Mul},
      {Op::Div, Opcode::Div},  {Op::Mod, Opcode::Mod}, {Op::Min, Opcode::Min},
      {Op::Max, Opcode::Max},  {Op::Eq, Opcode::Eq},   {Op::Ne, Opcode::Ne},
      {Op::Lt, Opcode::Lt},    {Op::Le, Opcode::Le},   {Op::And, Opcode::And},
      {Op::Or, Opcode::Or},    {Op::Xor, Opcode::Xor}, {Op::Select, Opcode::Select},
      {Op::If, Opcode::Select}};
  const auto opcode = opcodes.find(expr.op());
  if (opcode == opcodes.end()) fail("the extent {} cannot be computed from input shapes", expr);
  const auto args = mapped(expr.args(), [&](const Expr& arg) { return add(arg); });
  return append(opcode->second, args[0], args[1], args.back());
}

uint32_t ShapeProgram::append(Opcode opcode, int64_t a, uint32_t b, uint32_t c) {
  instructions_.emplace_back(opcode, a, b, c);
  return instructions_.size() - 1;
}

}  // namespace weft::driver
