#include "loop/interpreter.h"

#include "arith/evaluate.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

class Interpreter {
 public:
  explicit Interpreter(const ExprMap& symbols) {
    for (const auto& [symbol, value] : symbols) vars_[symbol.node()] = value.value();
  }

  std::vector<Elements> run(const Kernel& kernel, const std::vector<Elements>& inputs) {
    for (const Buffer& buffer : kernel.parameters()) allocate(buffer);
    for (size_t index = 0; index < kernel.inputs.size(); ++index) {
      auto& cells = memory_[kernel.inputs[index]].cells;
      if (inputs.at(index).size() != cells.size()) {
        fail("%{} needs {} elements", kernel.inputs[index].name(), cells.size());
      }
      std::ranges::copy(inputs[index], cells.begin());
    }
    run(kernel.body);
    return mapped(kernel.outputs, [&](const Buffer& buffer) {
      return mapped(memory_[buffer].cells, [&](const std::optional<Scalar>& cell) {
        if (!cell) fail("an element of %{} is never written", buffer.name());
        return *cell;
      });
    });
  }

 private:
  struct Memory {
    std::vector<int64_t> shape;
    std::vector<std::optional<Scalar>> cells;
    bool for_each_thread = false;
    std::map<std::array<int64_t, 4>, std::optional<Scalar>> other_threads;  // By thread and offset.
  };

  /// A local buffer that is declared outside the thread loops has a copy for each thread.
  void allocate(const Buffer& buffer, bool for_each_thread = false) {
    Memory& memory = memory_[buffer];
    memory.for_each_thread = for_each_thread;
    memory.other_threads.clear();
    memory.shape =
        mapped(buffer.shape(), [&](const Expr& extent) { return value_of(extent).integer(); });
    memory.cells.assign(byte_size(DType::U8, memory.shape), std::nullopt);
  }

  void run(const Body& body) {
    for (const Stmt& stmt : body) {
      shared_.clear();
      if (const auto* loop = stmt.as<For>()) {
        const int64_t extent = value_of(loop->axis.extent).integer();
        for (int64_t index = 0; index < extent; ++index) {
          vars_[loop->axis.var.node()] = Scalar::of_integer(DType::I64, index);
          if (loop->kind == LoopKind::Thread) thread_[loop->dimension] = index;
          run(stmt.body);
        }
        if (loop->kind == LoopKind::Thread) thread_[loop->dimension] = 0;
      } else if (const auto* branch = stmt.as<If>()) {
        if (value_of(branch->condition).integer() != 0) run(stmt.body);
      } else if (const auto* scratch = stmt.as<Allocate>()) {
        allocate(scratch->buffer, scratch->scope == Scope::Local);
      } else if (const auto* store = stmt.as<Store>()) {
        const Scalar value = value_of(store->value);
        cell(store->target) = value;
      } else {
        run(stmt.body);
      }
    }
  }

  std::optional<Scalar>& cell(const Expr& access) {
    Memory& memory = memory_.at(access.buffer());
    int64_t offset = 0;
    for (size_t axis = 0; axis < memory.shape.size(); ++axis) {
      const int64_t index = value_of(access.arg(axis)).integer();
      if (index < 0 || index >= memory.shape[axis]) {
        fail("{} is out of bounds: index {} on an axis of {}", access, index, memory.shape[axis]);
      }
      offset = offset * memory.shape[axis] + index;
    }
    if (!memory.for_each_thread || thread_ == Dim3{0, 0, 0}) return memory.cells[offset];
    return memory.other_threads[{thread_.x, thread_.y, thread_.z, offset}];
  }

  Scalar value_of(const Expr& expr) {
    if (expr.is(Op::Constant)) return expr.value();
    if (expr.is(Op::Var) || expr.is(Op::Symbol)) {
      const auto found = vars_.find(expr.node());
      if (found == vars_.end()) fail("{} has no value", expr);
      return found->second;
    }
    if (expr.is(Op::If)) return value_of(expr.arg(value_of(expr.arg(0)).integer() != 0 ? 1 : 2));
    if (expr.is(Op::Load)) {
      const std::optional<Scalar> element = cell(expr);
      if (!element) fail("{} is read before it is written", expr);
      return *element;
    }
    if (const auto found = shared_.find(expr.node()); found != shared_.end()) return found->second;
    std::array<Scalar, 3> args;
    std::ranges::transform(expr.args(), args.begin(),
                           [&](const Expr& arg) { return value_of(arg); });
    const auto result = evaluate(expr.op(), expr.type(), {args.data(), expr.args().size()});
    if (!result) fail("an index is out of range in {}", expr);
    if (expr.reads_memory()) shared_[expr.node()] = *result;
    return *result;
  }

  Dim3 thread_{0, 0, 0};
  std::unordered_map<Buffer, Memory> memory_;
  std::unordered_map<const ExprNode*, Scalar> vars_;
  std::unordered_map<const ExprNode*, Scalar> shared_;  // Subexpressions of the current statement.
};

}  // namespace

std::vector<Elements> interpret(Kernel kernel, const std::vector<Elements>& inputs,
                                const ExprMap& symbols) {
  lower_blocks(kernel);
  return Interpreter(symbols).run(kernel, inputs);
}

}  // namespace weft::loop
