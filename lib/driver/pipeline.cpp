#include "driver/pipeline.h"

#include "driver/artifact_writer.h"
#include "driver/init.h"
#include "driver/kernels.h"
#include "driver/run_passes.h"
#include "graph/passes/passes.h"
#include "loop/passes/passes.h"
#include "schedule/rules/cpu.h"
#include "schedule/rules/gpu.h"

namespace weft::driver {
namespace {

/// A pass that takes the target as well.
template <class Ir>
std::function<void(Ir&)> with(const Target& target, void (*pass)(Ir&, const Target&)) {
  return [=](Ir& ir) { pass(ir, target); };
}

void schedule_by_rules(loop::Kernel& kernel, const Target& target) {
  schedule::Schedule schedule(kernel);
  if (!schedule.is_fresh()) return;
  target.is_gpu() ? schedule_for_gpu(schedule, target.gpu()) : schedule_for_cpu(schedule, target);
}

}  // namespace

std::vector<Pass<graph::Module>> graph_passes(const Options& options) {
  using namespace graph;
  const Target& target = options.target;
  return {
      {"fold_constants", fold_constants},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"eliminate_dead_code", eliminate_dead_code},
      {"plan_devices", [=](Module& module) { plan_devices(module, {target.kind}); }},
      {"inline_maps", with(target, inline_maps)},
      {"limit_operands", with(target, limit_operands)},
      {"fold_scales", fold_scales},
      {"choose_layouts", choose_layouts},
      {"pack_operands", [=](Module& module) { pack_operands(module, target, options.precision); }},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"inline_maps", with(target, inline_maps)},
      {"hoist_weights", hoist_weights},
      {"fuse_kernels", with(target, fuse_kernels)},
  };
}

std::vector<Pass<loop::Kernel>> loop_passes(const Target& target) {
  using namespace loop;
  return {
      {"schedule", with(target, schedule_by_rules)},
      {"lower_blocks", lower_blocks},
      {"simplify", simplify_kernel},
      {"update_buffer_axes", update_buffer_axes},
      {"resize_buffers", resize_buffers},
      {"pad_shared_buffers", pad_shared_buffers},
      {"flatten_buffers", flatten_buffers},
      {"simplify", simplify_kernel},
      {"lower_tiles", with(target, lower_tiles)},
      {"unroll_loops", with(target, unroll_loops)},
      {"simplify", simplify_kernel},
      {"reuse_tiles", reuse_tiles},
      {"pipeline_loops", pipeline_loops},
      {"expand_math", with(target, expand_kernel_math)},
      {"split_wide_integers", with(target, split_wide_integers)},
      {"insert_barriers", insert_barriers},
  };
}

void optimize(graph::Module& module, const Options& options, std::string_view stop_after) {
  auto passes = graph_passes(options);
  const auto names = mapped(passes, &Pass<graph::Module>::name);
  if (!stop_after.empty() && stop_after != "import" && !contains(names, stop_after)) {
    fail("cannot stop after '{}'; choose import, {}", stop_after, fmt::join(names, ", "));
  }
  while (!stop_after.empty() && !passes.empty() && passes.back().name != stop_after)
    passes.pop_back();
  run_passes(module, passes, options, "graph");
}

void compile(graph::Module module, const Options& options, std::ostream& artifact) {
  optimize(module, options);
  run_init(module, options);
  write_artifact(module, compile_kernels(lower_kernels(module, options), options), options.target,
                 artifact);
}

void compile(const loop::Kernel& kernel, const Options& options, std::ostream& artifact) {
  const auto on = [](const VirtualDevice& device) {
    return [=](const Buffer& buffer) { return graph::Value{buffer, device}; };
  };
  graph::Function main{"main", mapped(kernel.inputs, on(VirtualDevice::host()))};
  main.body = {{mapped(kernel.outputs, on({options.target.kind, 0})),
                graph::Call{kernel.name, kernel.inputs}}};
  main.results = mapped(kernel.outputs, [](const Buffer& output) { return graph::Result{output}; });
  if (main.results.empty()) fail("kernel @{} has no output", kernel.name);
  graph::insert_copies(main);
  write_artifact({{main}}, compile_kernels({{kernel, options.target}}, options), options.target,
                 artifact);
}

}  // namespace weft::driver
