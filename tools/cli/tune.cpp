#include "cli/compiler.h"
#include "driver/tuning.h"

namespace weft::cli {

void add_tune_command(CLI::App& app) {
  struct Arguments {
    RunArguments run{.seconds = 60};
    CompileArguments compile;
  };
  const auto arguments = std::make_shared<Arguments>();
  RunArguments& run = arguments->run;
  CLI::App& command = *app.add_subcommand("tune", "Search for the tiles that suit this machine");
  command.add_option("model", run.model, "ONNX (.onnx, .onnxtxt) or graph IR (.wir)")->required();
  command.add_option("-o,--output", run.output, "The file to write, for --tuning")
      ->type_name("FILE")
      ->required();
  command.add_option("--seconds", run.seconds, "How long to search")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  add_input_options(command, run);
  arguments->compile.add_options(command);

  add_examples(command, {"model.onnx -o model.tuning --input inputs.npz"});
  command.callback([arguments] {
    auto& [run, compile] = *arguments;
    if (std::error_code error; std::filesystem::equivalent(run.model, run.output, error))
      fail("the output would replace the model, {}", run.model);
    if (!compile.tuning.empty())
      fail("tuning starts from the built-in rules, and takes no --tuning");
    if (!run.load.devices.empty()) compile.physical_gpu = run.load.devices.begin()->second;
    Arrays inputs = read_inputs(run.inputs, {.read_array = read_array});
    const driver::Search search{
        .seconds = run.seconds,
        .session = {.threads = run.threads},
        .load = run.load,
        .inputs =
            [&](const Model& model) {
              fill_missing_inputs(model, arguments->run.sizes, inputs);
              return arrange_inputs(model, inputs);
            },
        .progress = [](const std::string& text) { fmt::println(stderr, "note: {}", text); }};
    const driver::Tuned tuned =
        driver::tune(read_model(run.model, compile, run.sizes, inputs), compile.options(), search);
    write_file(run.output, driver::print_plans(tuned.plans));
    fmt::println("{:.4g} ms by default, and {:.4g} ms with {} plans of its own",
                 tuned.default_seconds * 1e3, tuned.seconds * 1e3, tuned.plans.size());
  });
}

}  // namespace weft::cli
