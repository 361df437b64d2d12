#include <iostream>

#include "base/suggest.h"
#include "cli/compiler.h"
#include "codegen/llvm/codegen.h"
#include "codegen/spirv/codegen.h"
#include "driver/run_passes.h"
#include "graph/passes/passes.h"

namespace weft::cli {
namespace {

struct Arguments {
  std::string file;
  std::vector<std::string> passes;
  std::string emit = "ir";
  CompileArguments compile;
};

/// Runs the passes of one IR from the front of `names`, and takes them off it. "all" is all of
/// them.
template <class Ir>
std::vector<driver::Pass<Ir>> take_passes(std::span<const std::string>& names,
                                          const std::vector<driver::Pass<Ir>>& known) {
  std::vector<driver::Pass<Ir>> chosen;
  for (; !names.empty(); names = names.subspan(1)) {
    const auto pass = std::ranges::find(known, names.front(), &driver::Pass<Ir>::name);
    if (pass == known.end() && names.front() != "all") break;
    chosen = concatenated(chosen, pass == known.end() ? known : std::vector{*pass});
  }
  return chosen;
}

template <class Ir>
[[noreturn]] void refuse(const std::string& name, const std::vector<driver::Pass<Ir>>& known,
                         std::string_view others) {
  std::vector<std::string> names;
  for (const auto& pass : known) append_unique(names, std::string(pass.name));
  fail("no pass '{}' for this IR{}; choose {}, {}", name, did_you_mean(name, names),
       fmt::join(names, ", "), others);
}

std::string emit(loop::Kernel& kernel, std::string_view form, const driver::Options& options) {
  const Target& target = options.target;
  if (form == "schedule") return driver::apply_schedule(kernel, target, options);
  if (form == "ir") return loop::print(kernel);
  if (target.is_gpu()) return spirv::disassemble(spirv::compile(kernel, target.gpu()).words);
  return llvm_codegen::compile(
      kernel, target,
      form == "llvm" ? llvm_codegen::Output::LlvmIr : llvm_codegen::Output::Assembly);
}

void run_opt(const Arguments& arguments) {
  driver::Options options = arguments.compile.options();
  options.verify_each = true;
  std::span<const std::string> names = arguments.passes;
  const std::string text = arguments.file == "-"
                               ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                               : std::string(Bytes::map_file(arguments.file).view());
  const bool is_onnx = arguments.file.ends_with(".onnx") || arguments.file.ends_with(".onnxtxt");

  std::vector<loop::Kernel> kernels;
  if (!is_onnx && Lexer(text).at("kernel")) {
    kernels = loop::parse(text);
  } else {
    Arrays none;
    graph::Module module = is_onnx ? read_model(arguments.file, {}, {}, none)
                                   : graph::parse(text, arguments.file + ".weights");
    driver::run_passes(module, take_passes(names, driver::graph_passes(options)), options, "graph");
    if (names.empty()) return fmt::print("{}", graph::print(module));
    if (names.front() != "lower_to_loops")
      refuse(names.front(), driver::graph_passes(options), "lower_to_loops or all");
    names = names.subspan(1);
    for (const graph::Function& function : module.functions) {
      const auto is_formula = [](const graph::Binding& binding) {
        return binding.formula() != nullptr;
      };
      if (std::ranges::all_of(function.body, is_formula))
        kernels.push_back(graph::lower_to_loops(function));
    }
  }

  const auto passes = take_passes(names, driver::loop_passes(options.target, options));
  if (!names.empty()) refuse(names.front(), driver::loop_passes(options.target), "or all");
  for (loop::Kernel& kernel : kernels) {
    driver::run_passes(kernel, passes, options, kernel.name);
    fmt::print("{}", emit(kernel, arguments.emit, options));
  }
}

}  // namespace

void add_opt_command(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("opt", "Run passes on IR text, and print the result");
  command.add_option("file", arguments->file, "Graph IR, loop IR or ONNX; - for standard input")
      ->required();
  command.add_option("--pass", arguments->passes, "The next pass to run")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--emit", arguments->emit, "What to print of kernels")
      ->check(CLI::IsMember({"ir", "schedule", "llvm", "asm"}))
      ->capture_default_str();
  add_examples(command, {"model.onnx --pass fold_constants,inline_maps",
                         "model.onnx --pass all,lower_to_loops --emit schedule"});
  arguments->compile.add_target_options(command);
  command.callback([arguments] { run_opt(*arguments); });
}

}  // namespace weft::cli
