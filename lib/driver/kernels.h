#pragma once

#include <map>

#include "codegen/spirv/codegen.h"
#include "driver/pipeline.h"

namespace weft::driver {

/// A kernel on its way to code.
struct KernelJob {
  loop::Kernel kernel;
  Target target;
};

struct CompiledKernel {
  std::string name;
  loop::Launch launch;
  Expr operations;  // Two for each term of a contraction, one for any other element.
  std::optional<spirv::Shader> shader{};
};

struct CompiledKernels {
  std::vector<CompiledKernel> kernels;
  /// Which kernel each function became. Functions that do the same work share one.
  std::map<std::string, size_t> by_function;
  std::string shared_object;
};

/// Lowers the functions that the main one launches, itself or through a repacking.
std::vector<KernelJob> lower_kernels(const graph::Module& module, const Options& options);

/// Schedules and compiles kernels, on all CPUs.
CompiledKernels compile_kernels(std::vector<KernelJob> jobs, const Options& options);

}  // namespace weft::driver
