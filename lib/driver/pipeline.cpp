#include "driver/pipeline.h"

#include "driver/artifact_writer.h"
#include "driver/init.h"
#include "driver/kernels.h"
#include "driver/run_passes.h"
#include "graph/passes/passes.h"
#include "loop/passes/passes.h"
#include "schedule/rules/cpu.h"

namespace weft::driver {

std::vector<Pass<graph::Module>> graph_passes(const Options& options) {
  using namespace graph;
  return {
      {"fold_constants", fold_constants},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"eliminate_dead_code", eliminate_dead_code},
      {"inline_maps", inline_maps},
      {"fold_scales", fold_scales},
      {"choose_layouts", choose_layouts},
      {"pack_operands",
       [=](Module& module) { pack_operands(module, options.target, options.precision); }},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"inline_maps", inline_maps},
      {"hoist_weights", hoist_weights},
      {"fuse_kernels", fuse_kernels},
  };
}

std::vector<Pass<loop::Kernel>> loop_passes(const Options& options) {
  using namespace loop;
  return {
      {"schedule", [=](Kernel& kernel) { schedule::schedule_for_cpu(kernel, options.target); }},
      {"lower_blocks", lower_blocks},
      {"simplify", simplify_kernel},
      {"update_buffer_axes", update_buffer_axes},
      {"resize_buffers", resize_buffers},
      {"flatten_buffers", flatten_buffers},
      {"simplify", simplify_kernel},
      {"lower_tiles", [=](Kernel& kernel) { lower_tiles(kernel, options.target); }},
      {"unroll_loops", unroll_loops},
      {"simplify", simplify_kernel},
      {"reuse_tiles", reuse_tiles},
      {"expand_math", expand_kernel_math},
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
  write_artifact(module.main(), compile_kernels(module, options), options.target, artifact);
}

}  // namespace weft::driver
