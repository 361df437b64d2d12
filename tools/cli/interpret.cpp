/// Runs a model in the graph interpreter.
#include "arith/printer.h"
#include "cli/compiler.h"
#include "cli/progress.h"
#include "graph/interpreter.h"

namespace weft::cli {
namespace {

TensorInfo info_of(const graph::Value& param) {
  const auto extent = [](const Expr& size) {
    return Extent{size.as_integer().value_or(-1), format_as(size)};
  };
  return {param.tensor.name(), param.tensor.type(), mapped(param.tensor.shape(), extent)};
}

}  // namespace

Outputs interpret(const RunArguments& arguments, const CompileArguments& compile, Arrays& inputs) {
  const Progress progress("interpreting");
  const graph::Module module = read_model(arguments.model, compile, arguments.sizes, inputs);
  const graph::Function& main = module.main();
  const auto given = mapped(arrange_inputs(mapped(main.params, info_of), inputs),
                            [](const Array* array) { return *array; });
  Outputs outputs;
  for (const Array& array : graph::interpret(module, given)) {
    const graph::Result& result = main.results[outputs.size()];
    outputs.emplace_back(result.name.empty() ? result.tensor.name() : result.name, array);
  }
  return outputs;
}

}  // namespace weft::cli
