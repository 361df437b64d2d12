#include "cli/run.h"

#include <chrono>
#include <cmath>

#include "base/suggest.h"
#include "cli/progress.h"
#include "runtime/signature.h"

namespace weft::cli {
namespace {

int64_t parse_extent(const std::string& text) {
  int64_t value = 0;
  if (!CLI::detail::lexical_cast(text, value) || value < 0 || value > kMaxExtent) {
    throw CLI::ValidationError(fmt::format("'{}' is not an extent from 0 to {}", text, kMaxExtent));
  }
  return value;
}

TensorView view_of(const Array& array) { return {array.type, array.shape, array.data.data()}; }

/// Takes the inputs that name a replaceable weight.
Model with_given_weights(const Model& model, Arrays& inputs) {
  Arrays given;
  std::map<std::string, TensorView> views;
  for (const TensorInfo& weight : model.replaceable_weights()) {
    if (inputs.contains(weight.name))
      views[weight.name] = view_of(given.insert(inputs.extract(weight.name)).position->second);
  }
  return views.empty() ? model : model.with_weights(views);
}

std::string summarize(const Array& array) {
  constexpr int64_t kMostListed = 10;
  const auto show = [&](int64_t index) {
    const Scalar element = array[index];
    if (is_float(array.type)) return fmt::format("{:.4g}", element.real());
    return array.type == DType::U64 ? fmt::to_string(static_cast<uint64_t>(element.integer()))
                                    : fmt::to_string(element.integer());
  };
  std::vector<std::string> listed;
  int64_t lowest = 0;
  int64_t highest = 0;
  double sum = 0;
  for (int64_t index = 0; index < array.size(); ++index) {
    if (index < kMostListed) listed.push_back(show(index));
    if (array[index].real() < array[lowest].real()) lowest = index;
    if (array[index].real() > array[highest].real()) highest = index;
    sum += array[index].real();
  }
  std::string elements =
      fmt::format("  [{}{}]\n", fmt::join(listed, ", "), array.size() > kMostListed ? ", ..." : "");
  if (array.size() < 2) return elements;
  return elements + fmt::format("  min {}, mean {:.4g}, max {} at index {}\n", show(lowest),
                                sum / static_cast<double>(array.size()), show(highest), highest);
}

void check_outputs(const Arrays& outputs, const RunArguments& arguments) {
  const Arrays expected = read_npz(arguments.expect);
  if (expected.empty()) fail("{} holds no array", arguments.expect);
  std::vector<std::string> mismatches;
  for (const auto& [name, wanted] : expected) {
    if (!outputs.contains(name))
      fail("the model has no output '{}', which {} holds", name, arguments.expect);
    const Array& actual = outputs.at(name);
    if (actual.type != wanted.type || actual.shape != wanted.shape) {
      fail("output '{}' is {}{}, and {}{} was expected", name, actual.type, actual.shape,
           wanted.type, wanted.shape);
    }
    const double error = relative_error(actual, wanted);
    const std::string report = fmt::format("{}: relative error {:.2g}", name, error);
    if (!(error <= arguments.tolerance)) mismatches.push_back(report);
    if (!arguments.json) fmt::println("{}", report);
  }
  if (!mismatches.empty())
    fail("mismatch beyond {:g}: {}", arguments.tolerance, fmt::join(mismatches, "; "));
}

void deliver(const Outputs& outputs, const RunArguments& arguments, bool is_benchmark) {
  for (const auto& [name, array] : outputs) {
    if (arguments.output.empty() && !is_benchmark)
      fmt::print("{}: {}\n{}", name, describe(view_of(array)), summarize(array));
  }
  const Arrays by_name(outputs.begin(), outputs.end());
  if (!arguments.output.empty()) write_npz(arguments.output, by_name);
  if (!arguments.expect.empty()) check_outputs(by_name, arguments);
}

void execute(const RunArguments& arguments, const Front& front, bool is_benchmark) {
  Arrays inputs = read_inputs(arguments.inputs, front);
  if (arguments.interpret) return deliver(front.interpret(arguments, inputs), arguments, false);
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::milli> first_result{};
  const Model model = with_given_weights(front.load(arguments, inputs), inputs);
  if (is_benchmark) fill_missing_inputs(model, arguments.sizes, inputs);
  const std::vector<TensorView> views = arrange_inputs(model, inputs);
  {
    Session session(model, {.threads = arguments.threads});
    const std::span<const TensorView> results = [&] {
      const Progress progress("running");
      return session.run(views);
    }();
    first_result = std::chrono::steady_clock::now() - start;
    Outputs outputs;
    for (const TensorView& view : results) {
      outputs.emplace_back(model.outputs()[outputs.size()].name,
                           Array{view.type,
                                 {view.shape.begin(), view.shape.end()},
                                 Bytes(nullptr, view.data, byte_size(view.type, view.shape))});
    }
    deliver(outputs, arguments, is_benchmark);
  }
  if (is_benchmark) benchmark(model, views, arguments, first_result.count());
}

}  // namespace

Arrays read_inputs(const std::vector<std::string>& specifications, const Front& front) {
  Arrays inputs;
  for (const std::string& text : specifications) {
    Arrays more;
    if (text.ends_with(".npz") &&
        (text.find('=') == std::string::npos || std::filesystem::exists(text))) {
      more = read_npz(text);
    } else {
      const auto [name, file] = split_at_file(text);
      more[name] = front.read_array(file);
    }
    inputs.merge(more);
    if (!more.empty()) fail("input '{}' is given twice", more.begin()->first);
  }
  return inputs;
}

std::vector<const Array*> arrange_inputs(const std::vector<TensorInfo>& wanted,
                                         const Arrays& inputs) {
  const auto signature = mapped(wanted, [](const TensorInfo& input) {
    return fmt::format("'{}' {}", input.name, describe(input));
  });
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(wanted, name, &TensorInfo::name) == 0) {
      fail("the model has no input '{}'{}; it takes {}", name,
           did_you_mean(name, mapped(wanted, &TensorInfo::name)),
           signature.empty() ? "none" : fmt::to_string(fmt::join(signature, ", ")));
    }
  }
  return mapped(wanted, [&](const TensorInfo& input) {
    const auto given = inputs.find(input.name);
    if (given == inputs.end())
      fail("input '{}' is missing; the model takes {}", input.name, fmt::join(signature, ", "));
    if (given->second.type != input.type) {
      fail("input '{}' must be {}, and is {}; save it with .astype({})", input.name,
           describe(input), describe(view_of(given->second)), numpy_name_of(input.type));
    }
    return &given->second;
  });
}

std::vector<TensorView> arrange_inputs(const Model& model, const Arrays& inputs) {
  return mapped(arrange_inputs(model.inputs(), inputs),
                [](const Array* array) { return view_of(*array); });
}

std::pair<std::string, std::string> split_assignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos)
    throw CLI::ValidationError(fmt::format("expected NAME=VALUE, found '{}'", text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::pair<std::string, std::string> split_at_file(const std::string& text) {
  std::error_code error;
  for (size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    if (std::filesystem::exists(text.substr(at + 1), error))
      return {text.substr(0, at), text.substr(at + 1)};
  }
  return split_assignment(text);
}

void add_shape_options(CLI::App& command, ShapeArguments& sizes) {
  const auto repeatable = [&](const char* name, const char* form, const char* help, auto take) {
    const auto take_all = [take](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) std::apply(take, split_assignment(text));
    };
    command.add_option_function<std::vector<std::string>>(name, take_all, help)
        ->type_name(form)
        ->allow_extra_args(false);
  };
  repeatable("--shape", "NAME=1x3x224x224", "Pin an input's shape",
             [&sizes](const std::string& name, const std::string& value) {
               sizes.shapes[name] = value.empty()
                                        ? std::vector<int64_t>()
                                        : mapped(CLI::detail::split(value, 'x'), parse_extent);
             });
  repeatable("--dim", "NAME=N", "Pin a symbolic extent",
             [&sizes](const std::string& name, const std::string& value) {
               sizes.dims[name] = parse_extent(value);
             });
}

void add_input_options(CLI::App& command, RunArguments& arguments) {
  command.add_option("--input", arguments.inputs, "One input, or an .npz of inputs by name")
      ->type_name("NAME=FILE|ALL.npz")
      ->allow_extra_args(false);
  command.add_option("--threads", arguments.threads, "Default: one for each CPU")
      ->check(CLI::PositiveNumber);
  const auto choose_devices = [&arguments](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto [name, physical] =
          split_assignment(text.find('=') == std::string::npos ? "=" + text : text);
      arguments.load.devices[name] = physical;
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--device", choose_devices,
          "The Vulkan device, by its number in 'devices' or part of its name")
      ->type_name("[VIRTUAL=]PHYSICAL")
      ->allow_extra_args(false);
  add_shape_options(command, arguments.sizes);
}

void add_run_commands(CLI::App& app, const Front& front) {
  for (const bool is_benchmark : {false, true}) {
    const auto arguments = std::make_shared<RunArguments>();
    CLI::App& command =
        *(is_benchmark ? app.add_subcommand("bench", "Time a model; inputs not given are random")
                       : app.add_subcommand("run", "Run a model once"));
    command.add_option("model", arguments->model, "The model's file")->required();
    command.add_option("--output", arguments->output, "Save the outputs")->type_name("OUT.npz");
    command.add_option("--expect", arguments->expect, "Compare the outputs with these")
        ->type_name("ALL.npz");
    command
        .add_option("--tolerance", arguments->tolerance,
                    "The relative L2 error that --expect allows")
        ->capture_default_str();
    add_examples(command, {is_benchmark ? "model.weft --dim batch=8 --profile"
                                        : "model.weft --input inputs.npz --output outputs.npz"});
    if (is_benchmark) {
      command.add_option("--seconds", arguments->seconds, "How long to measure")
          ->check(CLI::NonNegativeNumber)
          ->capture_default_str();
      command.add_flag("--profile", arguments->profile, "Show each kernel's time");
      command.add_option("--trace", arguments->trace, "Save one run as a Chrome trace")
          ->type_name("FILE");
      command.add_flag("--on-device", arguments->on_device, "Keep inputs and outputs on their GPU");
      command.add_flag("--json", arguments->json, "Print JSON");
    }
    if (!is_benchmark && front.interpret)
      command.add_flag("--interpret", arguments->interpret,
                       "Evaluate the model as imported, slowly");
    add_input_options(command, *arguments);
    front.add_options(command);
    command.callback([=] { execute(*arguments, front, is_benchmark); });
  }
  add_devices_command(app);
}

}  // namespace weft::cli
