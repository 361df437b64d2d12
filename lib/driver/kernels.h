#pragma once

#include <map>

#include "codegen/spirv/codegen.h"
#include "driver/pipeline.h"

namespace weft::driver {

/// A kernel on its way to code.
struct KernelJob {
  loop::Kernel kernel;
  Target target;
  /// Kernels with the same text share their code only if this is the same too.
  std::string profile{};
  /// The function that it computes, if it has another name, and for which values of the symbols.
  std::string function{};
  Expr condition = boolean(true);
};

struct CompiledKernel {
  std::string name;
  loop::Launch launch;
  Expr operations;          // Two for each term of a contraction, one for any other element.
  GpuCapabilities needs{};  // On a CPU, its features.
  std::optional<spirv::Shader> shader{};
};

struct CompiledKernels {
  std::vector<CompiledKernel> kernels;
  struct Variant {
    size_t kernel;
    Expr condition;
  };
  /// Which kernels each function became: one applies at a time. Functions that do the same work
  /// share them.
  std::map<std::string, std::vector<Variant>> by_function;
  std::string shared_object;
};

/// Lowers the kernels that the main function may launch.
std::vector<KernelJob> lower_kernels(const graph::Module& module, const Options& options);

/// Schedules and compiles kernels, on all CPUs.
CompiledKernels compile_kernels(std::vector<KernelJob> jobs, const Options& options);

}  // namespace weft::driver
