#include "driver/kernels.h"

#include "codegen/llvm/codegen.h"
#include "driver/run_passes.h"
#include "graph/passes/passes.h"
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
CompiledKernel compile_kernel(KernelJob& job, const Options& options, std::string& object) {
  auto& [kernel, target] = job;
  const Expr operations = count_operations(kernel);
  run_passes(kernel, loop_passes(target), options, kernel.name);
  const bool dumps = !options.dump_ir.empty();
  if (target.is_gpu()) {
    spirv::Shader shader = spirv::compile(kernel, target.gpu());
    if (dumps)
      write_file(options.dump_ir / (kernel.name + ".spvasm"), spirv::disassemble(shader.words));
    return {kernel.name, shader.launch, operations, std::move(shader)};
  }
  object = llvm_codegen::compile(kernel, target);
  if (dumps)
    write_file(options.dump_ir / (kernel.name + ".s"),
               llvm_codegen::compile(kernel, target, llvm_codegen::Output::Assembly));
  loop::Launch launch(kernel);
  launch.scratch_bytes = llvm_codegen::plan_scratch(kernel).bytes;
  return {kernel.name, launch, operations};
}

}  // namespace

std::vector<KernelJob> lower_kernels(const graph::Module& module, const Options& options) {
  std::unordered_set<std::string> called = {module.main().name};
  std::vector<KernelJob> jobs;
  for (auto function = module.functions.rbegin(); function != module.functions.rend(); ++function) {
    if (!called.contains(function->name)) continue;
    if (&*function != &module.main() && !graph::works_on_weights(function->name)) {
      jobs.push_back(
          {graph::lower_to_loops(*function), options.target.on(function->body.back().device())});
    }
    for (const graph::Binding& binding : function->body) {
      if (const auto* call = std::get_if<graph::Call>(&binding.op)) called.insert(call->callee);
    }
  }
  std::ranges::reverse(jobs);
  return jobs;
}

CompiledKernels compile_kernels(std::vector<KernelJob> jobs, const Options& options) {
  CompiledKernels result;
  std::vector<KernelJob> distinct;
  std::unordered_map<std::string, size_t> by_text;
  for (KernelJob& job : jobs) {
    std::string name = std::exchange(job.kernel.name, job.target.is_gpu() ? "gpu" : "cpu");
    const auto [entry, is_new] = by_text.try_emplace(loop::print(job.kernel), distinct.size());
    result.by_function[name] = entry->second;
    job.kernel.name = std::move(name);
    if (is_new) distinct.push_back(std::move(job));
  }

  std::vector<std::optional<CompiledKernel>> compiled(distinct.size());
  std::vector<std::string> objects(distinct.size());
  cpu::for_each_in_parallel(distinct.size(), [&](size_t index) {
    in_context("kernel @" + distinct[index].kernel.name,
               [&] { compiled[index] = compile_kernel(distinct[index], options, objects[index]); });
  });
  for (std::optional<CompiledKernel>& kernel : compiled)
    result.kernels.push_back(std::move(*kernel));
  std::erase(objects, "");
  if (!objects.empty()) result.shared_object = llvm_codegen::link(objects);
  return result;
}

}  // namespace weft::driver
