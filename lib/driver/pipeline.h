/// The whole compiler: graph IR in, artifact out.
#pragma once

#include "graph/passes/passes.h"
#include "schedule/trace.h"
#include "weft/runtime.h"

namespace weft::driver {

struct Options {
  Target target = Target::cpu("native");
  Precision precision = Precision::High;
  /// Runs the verifier after every pass, and names the pass that breaks the IR.
  bool verify_each = false;
  /// A folder for the IR after every pass. Empty for none.
  std::filesystem::path dump_ir{};
  std::vector<graph::Placement> placements{};
  /// Schedules that take the place of the built-in rules, by kernel name.
  std::map<std::string, schedule::Rule> schedules{};
  /// Chooses among a contraction's plans. Without it, the first is taken.
  graph::PlanChoice plans{};
  /// Passes to leave out, to see what they are worth.
  std::vector<std::string> skipped_passes{};
  /// Is told what the user should know: what moved to another device, and why.
  graph::Report report = [](const std::string&) {};
};

template <class Ir>
struct Pass {
  std::string_view name;
  std::function<void(Ir&)> run;
};

/// The passes in the order that they run. Some appear more than once.
std::vector<Pass<graph::Module>> graph_passes(const Options& options);
std::vector<Pass<loop::Kernel>> loop_passes(const Target& target, const Options& options = {});

/// Schedules a kernel that is fresh from the graph, and returns the trace.
std::string apply_schedule(loop::Kernel& kernel, const Target& target, const Options& options);

/// Runs the graph passes from where the module last stopped, to the end or to the last with the
/// given name.
void optimize(graph::Module& module, const Options& options, std::string_view stop_after = {});

/// Runs the whole pipeline and writes an artifact.
void compile(graph::Module module, const Options& options, std::ostream& artifact);
/// The same for one kernel, scheduled or not, on the default device.
void compile(const loop::Kernel& kernel, const Options& options, std::ostream& artifact);

/// Compiles a module or a kernel, and loads the result.
template <class Ir>
Model compile_and_load(Ir ir, const Options& options = {}) {
  const MemoryFile file;
  write_file(file.path(), [&](std::ostream& stream) { compile(std::move(ir), options, stream); });
  return Model::load(file.path());
}

}  // namespace weft::driver
