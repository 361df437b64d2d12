/// The commands that need the compiler.
#pragma once

#include "cli/run.h"
#include "driver/pipeline.h"

namespace weft::cli {

struct CompileArguments {
  std::string target = "cpu";
  std::string cpu = "native";
  std::string gpu = "native";
  std::string physical_gpu;  // The one that "native" reads.
  Precision precision = Precision::High;
  std::vector<std::string> bindings;
  std::vector<std::string> caches;
  std::vector<std::string> placements;
  std::vector<std::string> skipped_passes;
  std::string tuning;
  std::string dump_ir;
  bool verify_each = false;

  /// The options that choose the code, which `opt` has too.
  void add_target_options(CLI::App& command);
  void add_options(CLI::App& command);
  driver::Options options() const;
};

Array read_array(const std::filesystem::path& path);

/// Reads ONNX or graph IR text. Of `available`, those that decide a shape are bound and removed.
graph::Module read_model(const std::filesystem::path& path, const CompileArguments& arguments,
                         const ShapeArguments& sizes, Arrays& available);

/// Calls `use` with the path of an artifact: `path` itself, or what it compiles to.
void with_artifact(const std::filesystem::path& path, const CompileArguments& arguments,
                   const ShapeArguments& sizes, Arrays& available,
                   const std::function<void(const std::filesystem::path&)>& use);

Outputs interpret(const RunArguments& arguments, const CompileArguments& compile, Arrays& inputs);

void add_compile_command(CLI::App& app);
void add_tune_command(CLI::App& app);
void add_opt_command(CLI::App& app);
void add_inspect_command(CLI::App& app);

}  // namespace weft::cli
