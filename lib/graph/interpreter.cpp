#include "graph/interpreter.h"

#include "arith/printer.h"
#include "arith/simplify.h"
#include "arith/visit.h"
#include "loop/interpreter.h"

namespace weft::graph {
namespace {

class Interpreter {
 public:
  Interpreter(const Module& module, ExprMap symbols, const Observer& observe)
      : module_(module), symbols_(std::move(symbols)), observe_(observe) {}

  std::vector<Array> run(const Function& function, const std::vector<Array>& args) {
    for (size_t index = 0; index < args.size(); ++index)
      define(function.params[index].tensor, args[index]);
    check(function.assumptions);
    for (const Binding& binding : function.body) {
      const std::vector<Array> results =
          in_context(fmt::to_string(fmt::join(binding.results.front().location, ", ")), [&] {
            return std::visit([&](const auto& op) { return evaluate(op, binding); }, binding.op);
          });
      for (size_t index = 0; index < results.size(); ++index)
        values_[binding.results[index].tensor] = results[index];
      if (binding.call(Call::Kind::Measure)) check(function.assumptions);
      if (observe_ && binding.formula() != nullptr)
        observe_(binding.results.front(), results.front());
    }
    return values_of(mapped(function.results, &Result::tensor));
  }

 private:
  void define(const Buffer& param, const Array& given) {
    const bool is_alike = given.type == param.type() && given.shape.size() == param.rank();
    for (size_t axis = 0; is_alike && axis < param.rank(); ++axis) {
      if (param.shape()[axis].is(Op::Symbol))
        symbols_.emplace(param.shape()[axis], given.shape[axis]);
    }
    if (!is_alike || shape_of(param) != given.shape) {
      fail("input '{}' must be {}{}, and is {}{}", param.name(), param.type(), param.shape(),
           given.type, given.shape);
    }
    values_[param] = given;
  }

  /// Those that name an extent still to be measured wait for it.
  void check(const std::vector<Assumption>& assumptions) const {
    for (const auto& [condition, reason] : assumptions) {
      if (substitute(condition, symbols_) == boolean(false))
        fail("the input shapes do not fit the model: {}", reason);
    }
  }

  std::vector<int64_t> shape_of(const Buffer& tensor) const {
    return mapped(tensor.shape(), [&](const Expr& extent) {
      const auto size = substitute(extent, symbols_).as_integer();
      if (!size) fail("no input has the extent {}", extent);
      return *size;
    });
  }

  std::vector<Array> values_of(const std::vector<Buffer>& tensors) const {
    return mapped(tensors, [&](const Buffer& tensor) { return values_.at(tensor); });
  }

  std::vector<Array> run(const loop::Kernel& kernel, const std::vector<Buffer>& args) const {
    const auto inputs = mapped(values_of(args), [](const Array& array) {
      loop::Elements elements(array.size());
      for (int64_t index = 0; index < array.size(); ++index) elements[index] = array[index];
      return elements;
    });
    const Buffer* output = kernel.outputs.data();
    return mapped(loop::interpret(kernel, inputs, symbols_), [&](const loop::Elements& elements) {
      const Buffer& tensor = *output++;
      return Array{tensor.type(), shape_of(tensor), constant_of(elements).bytes};
    });
  }

  std::vector<Array> evaluate(const Formula& formula, const Binding& binding) const {
    return run(
        {"", binding.operands(), {binding.tensor()}, loop::nest_block(binding.tensor(), formula)},
        binding.operands());
  }

  std::vector<Array> evaluate(const Constant& constant, const Binding& binding) const {
    return {{binding.tensor().type(), shape_of(binding.tensor()), constant.bytes}};
  }

  static std::vector<Array> evaluate(const Append& /*append*/, const Binding& /*binding*/) {
    fail("the interpreter keeps no cache");
  }

  /// A view, a copy or a pin.
  std::vector<Array> evaluate(const auto& op, const Binding& binding) const {
    return {{binding.tensor().type(), shape_of(binding.tensor()), values_.at(op.source).data}};
  }

  std::vector<Array> evaluate(const Call& call, const Binding& binding) {
    std::vector<Array> args = values_of(call.args);
    const auto enter = [&](const std::string& name, const std::vector<Array>& passed) {
      return Interpreter(module_, symbols_, observe_).run(module_.function(name), passed);
    };
    const auto first = [&] { return args.front()[0].integer(); };
    switch (call.kind) {
      case Call::Kind::Routine: return run(*call.kernel, call.args);
      case Call::Kind::If:
        return enter(first() != 0 ? call.callee : call.otherwise, values_of(call.passed()));
      case Call::Kind::Measure:
        if (first() < 0 || first() > kMaxExtent) fail("the model computed the extent {}", first());
        symbols_[Expr::symbol(call.callee)] = first();
        return args;
      case Call::Kind::While:
        while (first() != 0) std::ranges::copy(enter(call.callee, args), args.begin());
        args.resize(binding.results.size());
        return args;
      default: return enter(call.callee, args);
    }
  }

  const Module& module_;
  ExprMap symbols_;
  const Observer& observe_;
  std::unordered_map<Buffer, Array> values_;
};

}  // namespace

std::vector<Array> interpret(const Module& module, const std::vector<Array>& inputs,
                             const Observer& observe) {
  if (inputs.size() != module.main().params.size())
    fail("the model takes {} inputs, and {} were given", module.main().params.size(),
         inputs.size());
  return Interpreter(module, {}, observe).run(module.main(), inputs);
}

}  // namespace weft::graph
