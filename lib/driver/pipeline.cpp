#include "driver/pipeline.h"

#include "base/suggest.h"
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

/// A pass with its further arguments.
template <class Ir, class... Parameters>
std::function<void(Ir&)> with(void (*pass)(Ir&, Parameters...),
                              const std::decay_t<Parameters>&... args) {
  return [=](Ir& ir) { pass(ir, args...); };
}

std::function<void(graph::Module&)> each(const std::function<void(graph::Function&)>& pass) {
  return [=](graph::Module& module) {
    for (graph::Function* function : module.graph_functions()) pass(*function);
  };
}

void check_names(const graph::Module& module, const Options& options) {
  for (const auto& [name, rule] : options.schedules) {
    if (std::ranges::count(module.functions, name, &graph::Function::name) > 0) continue;
    fail("there is a schedule for @{}, and no such kernel; 'weft inspect' lists them", name);
  }
}

}  // namespace

std::vector<Pass<graph::Module>> graph_passes(const Options& options) {
  using namespace graph;
  const Target& target = options.target;
  return {
      {"place_nodes", with(place_nodes, options.placements, {target.kind})},
      {"fold_constants", each(fold_constants)},
      {"eliminate_common_subexpressions", each(eliminate_common_subexpressions)},
      {"eliminate_dead_code", each(eliminate_dead_code)},
      {"plan_devices", with(plan_devices, target, options.report)},
      {"inline_calls", inline_calls},
      {"multiply_bytes", each(multiply_bytes)},
      {"inline_maps", each(with(inline_maps, target))},
      {"keep_caches", with(keep_caches, target)},
      {"limit_operands", each(with(limit_operands, target))},
      {"fold_scales", each(fold_scales)},
      {"choose_layouts", each(choose_layouts)},
      {"split_reductions", each(split_reductions)},
      {"use_winograd", each(with(use_winograd, target, options.precision))},
      {"pack_operands", each(with(pack_operands, target, options.precision, options.plans))},
      {"eliminate_common_subexpressions", each(eliminate_common_subexpressions)},
      {"inline_maps", each(with(inline_maps, target))},
      {"hoist_weights", hoist_weights},
      {"fuse_kernels", with(fuse_kernels, target)},
  };
}

std::vector<Pass<loop::Kernel>> loop_passes(const Target& target, const Options& options) {
  using namespace loop;
  return {
      {"schedule", [=](Kernel& kernel) { apply_schedule(kernel, target, options); }},
      {"lower_blocks", lower_blocks},
      {"simplify", simplify_kernel},
      {"update_buffer_axes", update_buffer_axes},
      {"resize_buffers", resize_buffers},
      {"fold_buffers", fold_buffers},
      {"pad_shared_buffers", pad_shared_buffers},
      {"skip_idle_sums", with(skip_idle_sums, target)},
      {"align_rows", with(align_rows, target)},
      {"flatten_buffers", flatten_buffers},
      {"simplify", simplify_kernel},
      {"lower_tiles", with(lower_tiles, target)},
      {"unroll_loops", with(unroll_loops, target)},
      {"peel_tails", with(peel_tails, target)},
      {"simplify", simplify_kernel},
      {"reuse_tiles", reuse_tiles},
      {"pack_words", with(pack_words, target)},
      {"share_buffers", share_buffers},
      {"pipeline_loops", pipeline_loops},
      {"expand_math", with(expand_kernel_math, target)},
      {"split_wide_integers", with(split_wide_integers, target)},
      {"insert_barriers", insert_barriers},
  };
}

std::string apply_schedule(loop::Kernel& kernel, const Target& target, const Options& options) {
  schedule::Schedule schedule(kernel);
  if (options.schedules.contains(kernel.name)) {
    options.schedules.at(kernel.name)(schedule);
  } else if (schedule.is_fresh()) {
    target.is_gpu() ? schedule_for_gpu(schedule, target.gpu()) : schedule_for_cpu(schedule, target);
  }
  std::string trace = print_trace(schedule);
  if (!options.dump_ir.empty()) dump(options, kernel.name + ".schedule", trace);
  return trace;
}

void optimize(graph::Module& module, const Options& options, std::string_view stop_after) {
  auto passes = graph_passes(options);
  const auto names = mapped(passes, [](const auto& pass) { return std::string(pass.name); });
  const auto passes_through = [&](std::string_view name) -> ptrdiff_t {
    const auto last = std::find(names.rbegin(), names.rend(), name);
    if (last == names.rend() && name != "import")
      fail("there is no pass '{}'{}; choose import, {}", name, did_you_mean(name, names),
           fmt::join(names, ", "));
    return names.rend() - last;
  };
  const ptrdiff_t done = module.after.empty() ? 0 : passes_through(module.after);
  const ptrdiff_t end = stop_after.empty() ? std::ssize(passes) : passes_through(stop_after);
  if (end <= done) return;
  if (done > 0 && !options.placements.empty())
    fail("nodes cannot be placed after {}", module.after);
  run_passes(module, {passes.begin() + done, passes.begin() + end}, options, "graph");
  module.after = names[end - 1];
}

void compile(graph::Module module, const Options& options, std::ostream& artifact) {
  optimize(module, options);
  check_names(module, options);
  run_init(module, options);
  write_artifact(module, compile_kernels(lower_kernels(module, options), options), options.target,
                 artifact);
}

void compile(const loop::Kernel& kernel, const Options& options, std::ostream& artifact) {
  const auto on = [](const VirtualDevice& device) {
    return [=](const Buffer& buffer) { return graph::Value{buffer, device}; };
  };
  graph::Function main{"main", mapped(kernel.inputs, on(VirtualDevice::host()))};
  const VirtualDevice device{options.target.kind, 0};
  for (graph::Value& param : main.params) {
    if (param.tensor.rank() > 0) param.virtual_device = device;
  }
  main.body = {{mapped(kernel.outputs, on(device)),
                graph::Call{graph::Call::Kind::Launch, kernel.name, kernel.inputs}}};
  main.results = mapped(kernel.outputs,
                        [&](const Buffer& output) { return graph::Result{output, "", device}; });
  if (main.results.empty()) fail("kernel @{} has no output", kernel.name);

  write_artifact({{main}}, compile_kernels({{kernel, options.target}}, options), options.target,
                 artifact);
}

}  // namespace weft::driver
