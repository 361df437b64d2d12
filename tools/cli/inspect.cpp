#include "cli/compiler.h"
#include "onnx/import.h"
#include "runtime/signature.h"

namespace weft::cli {
namespace {

/// Reads only the header, so it works on an artifact for any machine.
void print_artifact(const artifact::Header& header) {
  const artifact::Function& main = *header.main();
  const auto print_tensors = [](std::string_view role, const std::vector<TensorInfo>& tensors) {
    for (const TensorInfo& tensor : tensors) {
      fmt::println("{:7} {}: {}{}", role, tensor.name, describe(tensor),
                   tensor.device == "cpu" ? "" : " on " + tensor.device);
    }
  };
  print_tensors("input", read_signature(header, main, *main.inputs()));
  print_tensors("weight", read_replaceable_weights(header));
  print_tensors("output", read_signature(header, main, *main.outputs()));
  int64_t scratch = 0;
  for (uint32_t step = 0; step < main.steps()->size(); ++step) {
    const auto* launch = artifact::step_as<artifact::Launch>(main, step);
    if (launch == nullptr) continue;
    const artifact::Instruction& bytes = *main.shape_program()->Get(launch->scratch_bytes());
    if (bytes.opcode() == artifact::Opcode::Constant) scratch = std::max(scratch, bytes.a());
  }
  for (uint32_t number = 0; number < header.devices()->size(); ++number) {
    const artifact::Device& device = *header.devices()->Get(number);
    const artifact::Instruction& arena =
        *main.shape_program()->Get(main.arena_bytes()->Get(number));
    fmt::println("device  {}: weights {} bytes, arena {}", device.name()->string_view(),
                 device.weights()->size(),
                 arena.opcode() == artifact::Opcode::Constant ? fmt::format("{} bytes", arena.a())
                                                              : "by input shape");
    if (number == 0)
      fmt::println("scratch {} bytes for each thread, where shapes are pinned", scratch);
    const auto needs = mapped(*device.requirements(), [](const artifact::Requirement* need) {
      return need->name()->str() + (need->amount() != 1 ? fmt::format("={}", need->amount()) : "");
    });
    if (!needs.empty()) fmt::println("needs   {}", fmt::join(needs, " "));
  }

  std::map<uint32_t, std::vector<std::string_view>> launches;
  for (const artifact::Launch* launch : artifact::launches_of(main))
    launches[launch->kernel()].push_back(launch->source()->string_view());
  for (const auto& [kernel, sources] : launches) {
    fmt::println("kernel  {} x{}: {}", header.kernels()->Get(kernel)->name()->string_view(),
                 sources.size(), sources.front());
  }
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  struct Arguments {
    std::string model;
    bool operators = false;
    CompileArguments compile;
    ShapeArguments sizes;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("inspect", "Show a model's signature, kernels and memory");
  CLI::App& subject = *command.add_option_group("What to inspect")->require_option(1);
  subject.add_option("model", arguments->model, "A model or an artifact");
  subject.add_flag("--operators", arguments->operators, "List the ONNX operators that Weft takes");
  add_examples(command, {"model.onnx", "model.weft", "--operators"});
  add_shape_options(command, arguments->sizes);
  arguments->compile.add_options(command);
  command.callback([arguments] {
    if (arguments->operators)
      return fmt::println("{}", fmt::join(onnx_import::supported_operators(), "\n"));
    Arrays none;
    with_artifact(arguments->model, arguments->compile, arguments->sizes, none,
                  [&](const std::filesystem::path& path) {
                    in_context(arguments->model, [&] {
                      print_artifact(artifact::Reader(Bytes::map_file(path)).header());
                    });
                  });
  });
}

}  // namespace weft::cli
