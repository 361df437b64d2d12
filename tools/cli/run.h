/// The commands that `weft` and `weft-run` share: run and bench.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/numpy.h"
#include "weft/runtime.h"

namespace weft::cli {

struct ShapeArguments {
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, int64_t> dims;
};

struct RunArguments {
  std::string model{};
  std::vector<std::string> inputs{};
  ShapeArguments sizes{};
  std::string output{};
  std::string expect{};
  double tolerance = 1e-4;
  int threads = 0;
  LoadOptions load{};
  double seconds = 2;
  bool profile = false;
  bool json = false;
  bool on_device = false;
  bool interpret = false;
  std::string trace{};
};

/// By name, in the model's order.
using Outputs = std::vector<std::pair<std::string, Array>>;

/// What the two programs do differently.
struct Front {
  /// Adds further options to a command.
  std::function<void(CLI::App&)> add_options = [](CLI::App&) {};
  std::function<Array(const std::filesystem::path&)> read_array = read_npy;
  /// Makes the model. It may use up inputs, by binding them at compile time.
  std::function<Model(const RunArguments&, Arrays&)> load = [](const RunArguments& arguments,
                                                               Arrays&) {
    return Model::load(arguments.model, arguments.load);
  };
  /// Runs the model without compiling it, if the program can.
  std::function<Outputs(const RunArguments&, Arrays&)> interpret{};
};

void add_shape_options(CLI::App& command, ShapeArguments& sizes);
/// The shapes, inputs, threads and devices.
void add_input_options(CLI::App& command, RunArguments& arguments);
Arrays read_inputs(const std::vector<std::string>& specifications, const Front& front);
/// `inputs` in the order of `wanted`. Refuses any that are missing, unknown or of another type.
std::vector<const Array*> arrange_inputs(const std::vector<TensorInfo>& wanted,
                                         const Arrays& inputs);
/// Views of `inputs`, in the order that the model takes them.
std::vector<TensorView> arrange_inputs(const Model& model, const Arrays& inputs);

/// Adds run, bench and devices.
void add_run_commands(CLI::App& app, const Front& front);
void add_devices_command(CLI::App& app);

/// Splits NAME=VALUE at the last equals sign, since a name may hold any text.
std::pair<std::string, std::string> split_assignment(const std::string& text);
/// The same for NAME=FILE, where both may.
std::pair<std::string, std::string> split_at_file(const std::string& text);

/// Ends a command's help with some of its uses.
void add_examples(CLI::App& command, const std::vector<std::string_view>& arguments);

/// Parses the command line, which runs the command. Returns the exit status.
int run_program(int argc, char** argv, const std::string& name, const std::string& description,
                const std::function<void(CLI::App&)>& add_commands);

/// Times runs, and prints what the arguments ask for.
void benchmark(const Model& model, std::span<const TensorView> inputs,
               const RunArguments& arguments, double first_result_ms);

/// Adds seeded random arrays for the inputs that are not given.
void fill_missing_inputs(const Model& model, const ShapeArguments& sizes, Arrays& inputs);

}  // namespace weft::cli
