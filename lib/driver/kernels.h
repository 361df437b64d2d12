#pragma once

#include <map>

#include "codegen/llvm/codegen.h"
#include "driver/pipeline.h"

namespace weft::driver {

struct CompiledKernel {
  std::string name;
  llvm_codegen::Launch launch;
  Expr operations;  // Two for each term of a contraction, one for any other element.
};

struct CompiledKernels {
  std::vector<CompiledKernel> kernels;
  /// Which kernel each function became. Functions that do the same work share one.
  std::map<std::string, size_t> by_function;
  std::string shared_object;
};

/// Lowers, schedules and compiles the functions that the main one calls, on all CPUs.
CompiledKernels compile_kernels(const graph::Module& module, const Options& options);

}  // namespace weft::driver
