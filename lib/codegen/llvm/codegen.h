/// Lowered loop IR to native code. No LLVM type appears here.
#pragma once

#include "loop/launch.h"

namespace weft::llvm_codegen {

/// Where a local buffer lies in a thread's scratch. Those small enough for the stack are absent.
struct ScratchPlan {
  std::unordered_map<Buffer, Expr> offsets;
  Expr bytes = 0;
};
ScratchPlan plan_scratch(const loop::Kernel& kernel);

enum class Output : uint8_t { Object, Assembly, LlvmIr };

/// Compiles a kernel that has been through every loop pass, to a function with its name and the
/// artifact::CpuKernel signature. Safe to call from several threads.
std::string compile(const loop::Kernel& kernel, const Target& target,
                    Output output = Output::Object);

/// Links objects into a shared object, with lld in this process.
std::string link(const std::vector<std::string>& objects);

}  // namespace weft::llvm_codegen
