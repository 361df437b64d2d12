#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include "codegen/llvm/codegen.h"
#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

// The schedule has already chosen the loops and vectors. LLVM only has to put buffers in registers,
// and share and hoist addresses.
constexpr std::string_view kPipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,adce,simplifycfg)";

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  const llvm::Triple triple(target.architecture + "-unknown-linux-gnu");
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) fail("cannot compile for {}: {}", target.architecture, error);
  const auto features =
      mapped(target.cpu_features, [](const std::string& name) { return "+" + name; });
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, "generic", fmt::to_string(fmt::join(features, ",")), {},
                                    llvm::Reloc::PIC_, {}, llvm::CodeGenOptLevel::Default));
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kPipeline));
  passes.run(module, modules);
}

}  // namespace

std::string compile(const loop::Kernel& kernel, const Target& target, Output output) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(target);
  llvm::LLVMContext context;
  llvm::Module module(kernel.name, context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  emit_kernel(kernel, target, module);

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (llvm::verifyModule(module, &stream))
    fail("kernel @{} gave invalid LLVM IR: {}", kernel.name, std::string(text));
  optimize(module, *machine);
  if (output == Output::LlvmIr) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr,
                                 output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                                          : llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(text);
}

}  // namespace weft::llvm_codegen
