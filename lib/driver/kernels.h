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
  std::string variant{};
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
  /// Which kernel each function became. Functions that do the same work share one.
  std::map<std::string, size_t> by_function;
  std::string shared_object;
};

/// Lowers the kernels that the main function may launch.
std::vector<KernelJob> lower_kernels(const graph::Module& module, const Options& options);

/// Schedules and compiles kernels, on all CPUs.
CompiledKernels compile_kernels(std::vector<KernelJob> jobs, const Options& options);

}  // namespace weft::driver
