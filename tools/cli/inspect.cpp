#include "cli/compiler.h"
#include "onnx/import.h"
#include "runtime/model.h"

namespace weft::cli {
namespace {

/// Reads only the header, so it works on an artifact for any machine.
void print_artifact(const artifact::Header& header) {
  const std::vector<TensorInfo> inputs = read_signature(header, *header.inputs());
  for (const TensorInfo& input : inputs)
    fmt::println("input   {}: {}", input.name, describe(input));
  for (const TensorInfo& output : read_signature(header, *header.outputs()))
    fmt::println("output  {}: {}", output.name, describe(output));
  const auto features =
      mapped(*header.cpu_features(), [](const auto* feature) { return feature->str(); });
  fmt::println("needs   {}",
               fmt::join(concatenated({header.architecture()->str()}, features), " "));

  const artifact::Instruction& arena = *header.shape_program()->Get(header.arena_bytes());
  fmt::println("memory  weights {} bytes, code {} bytes, arena {}", header.weights()->size(),
               header.cpu_code()->size(),
               arena.opcode() == artifact::Opcode::Constant ? fmt::format("{} bytes", arena.a())
                                                            : "by input shape");

  std::vector<std::vector<std::string_view>> launches(header.kernels()->size());
  for (uint32_t step = 0; step < header.steps()->size(); ++step) {
    if (header.steps_type()->Get(step) != artifact::Step::Launch) continue;
    const auto& launch = *header.steps()->GetAs<artifact::Launch>(step);
    launches[launch.kernel()].push_back(launch.source()->string_view());
  }
  for (uint32_t kernel = 0; kernel < launches.size(); ++kernel) {
    fmt::println("kernel  {} x{}: {}", header.kernels()->Get(kernel)->string_view(),
                 launches[kernel].size(), launches[kernel].front());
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
