#include "cli/compiler.h"

int main(int argc, char** argv) {
  using namespace weft::cli;
  CompileArguments compile;
  const Front front{
      .add_options = [&](CLI::App& command) { compile.add_options(command); },
      .read_array = read_array,
      .load =
          [&](const RunArguments& arguments, Arrays& inputs) {
            weft::Model model;
            if (!arguments.load.devices.empty())
              compile.physical_gpu = arguments.load.devices.begin()->second;
            with_artifact(arguments.model, compile, arguments.sizes, inputs,
                          [&](const std::filesystem::path& path) {
                            model = weft::Model::load(path, arguments.load);
                          });
            return model;
          },
      .interpret = [&](const RunArguments& arguments,
                       Arrays& inputs) { return interpret(arguments, compile, inputs); }};
  return run_program(argc, argv, "weft", "Compiles ONNX models to fast native code, and runs them.",
                     [&](CLI::App& app) {
                       add_compile_command(app);
                       add_run_commands(app, front);
                       add_tune_command(app);
                       add_inspect_command(app);
                       add_opt_command(app);
                     });
}
