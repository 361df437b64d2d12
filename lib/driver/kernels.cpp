#include "driver/kernels.h"

#include "codegen/llvm/codegen.h"
#include "driver/run_passes.h"
#include "graph/passes/passes.h"
#include "graph/variants.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::driver {
namespace {

Expr count_operations(const loop::Kernel& kernel) {
  Expr count = 0;
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    if (const auto* block = stmt.as<loop::Block>()) {
      count = count + product(extents_of(block->formula.all_axes())) *
                          (block->formula.is_contraction() ? 2 : 1);
    }
  });
  return count;
}

/// Puts a CPU kernel's code in `object`.
CompiledKernel compile_kernel(KernelJob& job, size_t number, const Options& options,
                              std::string& object) {
  loop::Kernel& kernel = job.kernel;
  const Target& target = job.target;
  const Expr operations = count_operations(kernel);
  run_passes(kernel, loop_passes(target, options), options, kernel.name);
  const bool dumps = !options.dump_ir.empty();
  if (target.is_gpu()) {
    spirv::Shader shader = spirv::compile(kernel, target.gpu());
    if (dumps) dump(options, kernel.name + ".spvasm", spirv::disassemble(shader.words));
    return {kernel.name, shader.launch, operations, shader.needs, std::move(shader)};
  }
  // A kernel's own name could be any text, or that of a function in the C library.
  const std::string name = std::exchange(kernel.name, artifact::symbol_of_kernel(number));
  object = llvm_codegen::compile(kernel, target);
  if (dumps)
    dump(options, name + ".s",
         llvm_codegen::compile(kernel, target, llvm_codegen::Output::Assembly));
  loop::Launch launch(kernel);
  launch.scratch_bytes = llvm_codegen::plan_scratch(kernel).bytes;
  GpuCapabilities needs;
  for (const std::string& feature : target.cpu_features) needs.raise(feature, 1);
  return {name, launch, operations, needs};
}

}  // namespace

std::vector<KernelJob> lower_kernels(const graph::Module& module, const Options& options) {
  const auto callers =
      module.called([](const graph::Call& call) { return call.kind != graph::Call::Kind::Launch; });
  std::unordered_map<std::string, const graph::Function*> functions;
  std::unordered_map<std::string, VirtualDevice> launched;
  std::vector<KernelJob> jobs;
  for (const graph::Function& caller : module.functions) {
    functions[caller.name] = &caller;
    if (!callers.contains(caller.name)) continue;
    const auto values = graph::values_of(caller);
    for (const graph::Binding& binding : caller.body) {
      if (const graph::Call* routine = binding.call(graph::Call::Kind::Routine)) {
        jobs.push_back({*routine->kernel, options.target.on(binding.device())});
        jobs.back().kernel.name = routine->callee;
      }
      const graph::Call* call = binding.call(graph::Call::Kind::Launch);
      if (call == nullptr) continue;
      const auto [first, is_new] = launched.emplace(call->callee, binding.device().without_scope());
      if (first->second != binding.device().without_scope())
        fail("kernel @{} is launched on two devices", call->callee);
      if (!is_new) continue;
      graph::Function kernel = *functions.at(call->callee);
      for (size_t index = 0; index < call->args.size(); ++index)
        kernel.params[index].virtual_device = values.at(call->args[index]).virtual_device;
      KernelJob job{graph::lower_to_loops(kernel), options.target.on(binding.device()),
                    binding.device().target.value_or("")};
      if (const auto variant = graph::few_rows_variant(kernel, job.target)) {
        jobs.push_back({graph::lower_to_loops(variant->function), job.target, job.profile,
                        kernel.name, variant->condition});
        job.condition = logical_not(variant->condition);
      }
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

CompiledKernels compile_kernels(std::vector<KernelJob> jobs, const Options& options) {
  CompiledKernels result;
  std::vector<KernelJob> distinct;
  std::unordered_map<std::string, size_t> by_text;
  for (KernelJob& job : jobs) {
    std::string name = std::exchange(job.kernel.name, job.target.is_gpu() ? "gpu" : "cpu");
    const auto [entry, is_new] = by_text.try_emplace(
        options.schedules.contains(name) ? name : job.profile + loop::print(job.kernel),
        distinct.size());
    result.by_function[job.function.empty() ? name : job.function].push_back(
        {entry->second, job.condition});
    job.kernel.name = std::move(name);
    if (is_new) distinct.push_back(std::move(job));
  }

  std::vector<std::optional<CompiledKernel>> compiled(distinct.size());
  std::vector<std::string> objects(distinct.size());
  cpu::for_each_in_parallel(distinct.size(), [&](size_t index) {
    in_context("kernel @" + distinct[index].kernel.name, [&] {
      compiled[index] = compile_kernel(distinct[index], index, options, objects[index]);
    });
  });
  for (std::optional<CompiledKernel>& kernel : compiled)
    result.kernels.push_back(std::move(*kernel));
  std::erase(objects, "");
  if (!objects.empty()) result.shared_object = llvm_codegen::link(objects);
  return result;
}

}  // namespace weft::driver
