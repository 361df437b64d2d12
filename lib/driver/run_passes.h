#pragma once

#include "driver/pipeline.h"
#include "graph/text.h"
#include "loop/text.h"

namespace weft::driver {

/// Runs passes in order, verifying and dumping as the options ask. `label` starts the dumps' names.
template <class Ir>
void run_passes(Ir& ir, const std::vector<Pass<std::type_identity_t<Ir>>>& passes,
                const Options& options, std::string_view label) {
  int number = 0;
  const auto dump = [&](std::string_view name) {
    if (options.dump_ir.empty()) return;
    std::filesystem::create_directories(options.dump_ir);
    write_file(options.dump_ir / fmt::format("{}.{:02}.{}.wir", label, number++, name), print(ir));
  };
  dump("input");
  for (const Pass<Ir>& pass : passes) {
    if (contains(options.skipped_passes, pass.name)) continue;
    in_context(pass.name, [&] { pass.run(ir); });
    dump(pass.name);
    if (options.verify_each) in_context(fmt::format("after {}", pass.name), [&] { verify(ir); });
  }
}

}  // namespace weft::driver
