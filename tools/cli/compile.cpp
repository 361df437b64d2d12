#include "base/artifact.h"
#include "cli/compiler.h"
#include "cli/progress.h"
#include "driver/tuning.h"
#include "graph/text.h"
#include "onnx/import.h"
#include "target/gpu.h"

namespace weft::cli {
namespace {

std::filesystem::path weights_beside(const std::filesystem::path& text) {
  return text.string() + ".weights";
}

bool is_graph_text(const std::filesystem::path& path) { return path.extension() == ".wir"; }

}  // namespace

void CompileArguments::add_target_options(CLI::App& command) {
  command.add_option("--target", target, "The default device")
      ->check(CLI::IsMember({"cpu", "vulkan"}))
      ->capture_default_str();
  command.add_option("--gpu", gpu, "The features and limits that Vulkan code may use")
      ->check(CLI::IsMember(concatenated({"native"}, gpu_names())))
      ->capture_default_str();
  command.add_option("--cpu", cpu, "The instructions that the code may use")
      ->check(CLI::IsMember(concatenated({"native"}, Target::cpu_names())))
      ->capture_default_str();
  command.add_option("--place", placements, "Pin the nodes or inputs whose names match")
      ->type_name("GLOB=DEVICE")
      ->allow_extra_args(false);
  command
      .add_option("--tuning", tuning,
                  "Plans from 'weft tune', or schedules, to use instead of the rules")
      ->type_name("FILE");
  command.add_option("--skip-pass", skipped_passes, "Leave out a pass that only saves memory")
      ->check(CLI::IsMember({"update_buffer_axes", "resize_buffers", "fold_buffers",
                             "share_buffers", "pad_shared_buffers"}))
      ->delimiter(',')
      ->allow_extra_args(false);
  static const std::map<std::string, Precision> precisions = {
      {"exact", Precision::Exact}, {"high", Precision::High}, {"fast", Precision::Fast}};
  command
      .add_option_function<std::string>(
          "--precision", [this](const std::string& name) { precision = precisions.at(name); },
          "What float32 may become")
      ->check(CLI::IsMember(precisions))
      ->default_str("high");
}

void CompileArguments::add_options(CLI::App& command) {
  add_target_options(command);
  command.add_option("--bind", bindings, "Make an input a constant")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command
      .add_option("--cache", caches,
                  "Keep the inputs that match between runs, and append to them in place")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  command.add_option("--dump-ir", dump_ir, "Save the IR after every pass")->type_name("DIR");
  command.add_flag("--verify-each", verify_each, "Verify the IR after every pass");
}

driver::Options CompileArguments::options() const {
  Target chosen = Target::cpu(cpu);
  chosen.kind = static_cast<DeviceKind>(index_of(kDeviceKindNames, target));
  if (gpu != "native" || !physical_gpu.empty())
    chosen.chosen_gpu = std::make_shared<GpuCapabilities>(gpu_profile(gpu, physical_gpu));
  driver::Options result{chosen, precision, verify_each, dump_ir};
  result.placements = mapped(placements, [](const std::string& text) {
    const auto [glob, device] = split_assignment(text);
    return graph::Placement{glob, graph::parse_device(device)};
  });
  if (!tuning.empty()) {
    const Bytes file = Bytes::map_file(tuning);
    in_context(tuning, [&] { driver::apply_tuning(file.view(), result); });
  }
  result.skipped_passes = skipped_passes;
  result.report = [](const std::string& text) { fmt::println(stderr, "note: {}", text); };
  return result;
}

Array read_array(const std::filesystem::path& path) {
  return path.extension() == ".pb" ? onnx_import::read_tensor_file(path) : read_npy(path);
}

graph::Module read_model(const std::filesystem::path& path, const CompileArguments& arguments,
                         const ShapeArguments& sizes, Arrays& available) {
  const Bytes file = Bytes::map_file(path);
  if (artifact::is_artifact(file))
    fail("{} is an artifact already; give the model that it came from", path.string());
  if (is_graph_text(path)) {
    if (!arguments.bindings.empty() || !arguments.caches.empty())
      fail("--bind and --cache are for ONNX models; edit the graph IR instead");
    return in_context(path.string(),
                      [&] { return graph::parse(file.view(), weights_beside(path)); });
  }
  onnx_import::Options options{sizes.shapes, sizes.dims, {}, available, arguments.caches};
  for (const std::string& binding : arguments.bindings) {
    const auto [name, array] = split_at_file(binding);
    if (available.contains(name)) fail("input '{}' is given twice", name);
    options.bound[name] = read_array(array);
  }
  onnx_import::Imported imported = onnx_import::import_model(path, options);
  for (const std::string& name : imported.bound_inputs) available.erase(name);
  return std::move(imported.module);
}

void with_artifact(const std::filesystem::path& path, const CompileArguments& arguments,
                   const ShapeArguments& sizes, Arrays& available,
                   const std::function<void(const std::filesystem::path&)>& use) {
  if (artifact::is_artifact(Bytes::map_file(path)) || path.extension() == ".weft") {
    if (!arguments.bindings.empty() || !arguments.caches.empty() || !arguments.placements.empty() ||
        !arguments.tuning.empty() || arguments.target != "cpu" || arguments.cpu != "native" ||
        arguments.gpu != "native" || arguments.precision != Precision::High) {
      fail("{} is compiled already, so compile options cannot change it", path.string());
    }
    return use(path);
  }
  const MemoryFile file;
  write_file(file.path(), [&](std::ostream& stream) {
    const Progress progress("compiling");
    driver::compile(read_model(path, arguments, sizes, available), arguments.options(), stream);
  });
  use(file.path());
}

void add_compile_command(CLI::App& app) {
  struct Arguments {
    std::string model;
    std::string output;
    std::string stop_after;
    CompileArguments compile;
    ShapeArguments sizes;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("compile", "Compile a model to an artifact");
  command.add_option("model", arguments->model, "ONNX (.onnx, .onnxtxt) or graph IR (.wir)")
      ->required();
  command.add_option("-o,--output", arguments->output, "The file to write")
      ->type_name("OUT.weft")
      ->required();
  command
      .add_option("--stop-after", arguments->stop_after,
                  "Write the graph IR after this pass instead")
      ->type_name("PASS");
  add_examples(command, {"model.onnx -o model.weft",
                         "model.onnx -o model.weft --dim batch=1 --cpu x86-64-v3",
                         "model.onnx -o model.weft --target vulkan --gpu vulkan-desktop"});
  add_shape_options(command, arguments->sizes);
  arguments->compile.add_options(command);
  command.callback([arguments] {
    const auto& [model, output, stop_after, compile, sizes] = *arguments;
    if (std::error_code error; std::filesystem::equivalent(model, output, error))
      fail("the output would replace the model, {}", model);
    const Progress progress("compiling");
    Arrays none;
    graph::Module module = read_model(model, compile, sizes, none);
    if (stop_after.empty()) {
      return write_file(output, [&](std::ostream& stream) {
        driver::compile(std::move(module), compile.options(), stream);
      });
    }
    driver::optimize(module, compile.options(), stop_after);
    std::string text = graph::print(module);
    if (text.find("constant stored(") != std::string::npos) {
      write_file(weights_beside(output),
                 [&](std::ostream& weights) { graph::print(module, &weights); });
    }
    write_file(output, text);
  });
}

}  // namespace weft::cli
