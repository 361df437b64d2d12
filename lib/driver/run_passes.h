#pragma once

#include "driver/pipeline.h"
#include "graph/text.h"
#include "loop/text.h"

namespace weft::driver {

/// Saves a file in the folder for dumps, whatever its name holds.
inline void dump(const Options& options, std::string name, std::string_view content) {
  std::ranges::replace_if(name, [](char c) { return c == '/' || c == '\0'; }, '_');
  std::filesystem::create_directories(options.dump_ir);
  write_file(options.dump_ir / name, content);
}

/// Runs passes in order, verifying and dumping as the options ask. `label` starts the dumps' names.
template <class Ir>
void run_passes(Ir& ir, const std::vector<Pass<std::type_identity_t<Ir>>>& passes,
                const Options& options, std::string_view label) {
  int number = 0;
  const auto dump_after = [&](std::string_view name) {
    if (!options.dump_ir.empty())
      dump(options, fmt::format("{}.{:02}.{}.wir", label, number++, name), print(ir));
  };
  dump_after("input");
  for (const Pass<Ir>& pass : passes) {
    if (contains(options.skipped_passes, pass.name)) continue;
    in_context(pass.name, [&] { pass.run(ir); });
    dump_after(pass.name);
    if (options.verify_each) in_context(fmt::format("after {}", pass.name), [&] { verify(ir); });
  }
}

}  // namespace weft::driver
