#include "driver/kernels.h"

#include "driver/run_passes.h"
#include "graph/passes/passes.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::driver {
namespace {

Expr count_operations(const graph::Function& function) {
  Expr count = 0;
  for (const graph::Binding& binding : function.body) {
    const Formula& formula = *binding.formula();
    count = count + product(extents_of(formula.all_axes())) * (formula.is_contraction() ? 2 : 1);
  }
  return count;
}

/// Rethrows the first failure, in order of index, once all have finished.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
  cpu::ThreadPool(cpu::available_cpus())
      .run(static_cast<int64_t>(count), [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) {
          try {
            body(index);
          } catch (...) {
            failures[index] = std::current_exception();
          }
        }
      });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

CompiledKernels compile_kernels(const graph::Module& module, const Options& options) {
  std::unordered_set<std::string> called;
  for (const graph::Binding& binding : module.main().body) {
    if (const auto* call = std::get_if<graph::Call>(&binding.op)) called.insert(call->callee);
  }

  CompiledKernels result;
  std::vector<loop::Kernel> kernels;
  std::unordered_map<std::string, size_t> by_text;
  for (const graph::Function& function : module.functions) {
    if (!called.contains(function.name)) continue;
    loop::Kernel kernel = graph::lower_to_loops(function);
    kernel.name.clear();
    const auto [entry, is_new] = by_text.try_emplace(loop::print(kernel), kernels.size());
    result.by_function[function.name] = entry->second;
    if (!is_new) continue;
    kernel.name = function.name;
    result.kernels.push_back({kernel.name, {}, count_operations(function)});
    kernels.push_back(std::move(kernel));
  }

  const auto passes = loop_passes(options);
  std::vector<std::string> objects(kernels.size());
  for_each_in_parallel(kernels.size(), [&](size_t index) {
    loop::Kernel& kernel = kernels[index];
    in_context("kernel @" + kernel.name, [&] {
      run_passes(kernel, passes, options, kernel.name);
      result.kernels[index].launch = llvm_codegen::describe_launch(kernel);
      objects[index] = llvm_codegen::compile(kernel, options.target);
      if (options.dump_ir.empty()) return;
      write_file(options.dump_ir / (kernel.name + ".s"),
                 llvm_codegen::compile(kernel, options.target, llvm_codegen::Output::Assembly));
    });
  });
  if (!objects.empty()) result.shared_object = llvm_codegen::link(objects);
  return result;
}

}  // namespace weft::driver
