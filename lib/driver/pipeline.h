/// The whole compiler: graph IR in, artifact out.
#pragma once

#include "graph/ir.h"
#include "loop/ir.h"

namespace weft::driver {

struct Options {
  Target target = Target::cpu("native");
  Precision precision = Precision::High;
  /// Runs the verifier after every pass, and names the pass that breaks the IR.
  bool verify_each = false;
  /// A folder for the IR after every pass. Empty for none.
  std::filesystem::path dump_ir{};
};

template <class Ir>
struct Pass {
  std::string_view name;
  std::function<void(Ir&)> run;
};

/// The passes in the order that they run. Some appear more than once.
std::vector<Pass<graph::Module>> graph_passes(const Options& options);
std::vector<Pass<loop::Kernel>> loop_passes(const Target& target);

/// Runs the graph passes, to the end or to the last with the given name.
void optimize(graph::Module& module, const Options& options, std::string_view stop_after = {});

/// Runs the whole pipeline and writes an artifact.
void compile(graph::Module module, const Options& options, std::ostream& artifact);
/// The same for one kernel, scheduled or not, on the default device.
void compile(const loop::Kernel& kernel, const Options& options, std::ostream& artifact);

}  // namespace weft::driver
