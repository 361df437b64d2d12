#include "arith/visit.h"
#include "graph/passes/passes.h"

namespace weft::graph {

loop::Kernel lower_to_loops(const Function& function) {
  loop::Kernel kernel{.name = function.name, .inputs = {}, .outputs = {}, .body = {}};
  std::unordered_map<Buffer, Buffer> buffers;
  const auto declare = [&](const Buffer& tensor, std::string_view role, size_t number) {
    return buffers[tensor] =
               Buffer(fmt::format("{}{}", role, number), tensor.type(), tensor.shape());
  };
  for (const Value& param : function.params) {
    kernel.inputs.push_back(declare(param.tensor, "in", kernel.inputs.size()));
    if (param.tensor.rank() > 0 || is_host_scalar(param)) continue;
    // Rank 0 would make it a scalar argument, and only the device has its value.
    buffers[param.tensor] = kernel.inputs.back() =
        Buffer(kernel.inputs.back().name(), param.tensor.type(), {1});
  }
  const auto load_from_kernel = [&](const Expr& node) {
    if (!node.is(Op::Load)) return node;
    std::vector<Expr> indices = node.args();
    indices.resize(buffers.at(node.buffer()).rank(), 0);
    return buffers.at(node.buffer())(indices);
  };
  for (const Result& result : function.results) {
    if (buffers.contains(result.tensor))
      fail("kernel @{} returns %{} without computing it", function.name, result.tensor.name());
    kernel.outputs.push_back(declare(result.tensor, "out", kernel.outputs.size()));
  }

  size_t scratch_count = 0;
  for (const Binding& binding : function.body) {
    if (binding.formula() == nullptr)
      fail("kernel @{} holds something other than formulas", function.name);
    if (!buffers.contains(binding.tensor())) {
      kernel.body.push_back({loop::Allocate{declare(binding.tensor(), "t", scratch_count++)}});
    }
    Formula formula = *binding.formula();
    const std::vector<Expr> old_vars = vars_of(formula.all_axes());
    formula.axes = make_axes(extents_of(formula.axes));
    formula.reduce_axes = make_axes(extents_of(formula.reduce_axes), "k");
    formula.value =
        rewrite(substitute(formula.value, zip_map(old_vars, vars_of(formula.all_axes()))),
                load_from_kernel);
    loop::splice(kernel.body, loop::nest_block(buffers.at(binding.tensor()), formula));
  }
  return kernel;
}

}  // namespace weft::graph
