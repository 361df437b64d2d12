

#include "graph/passes/passes.h"

namespace weft::graph {

void place_nodes(Module& module, const std::vector<Placement>& placements,
                 const VirtualDevice& default_device) {
  if (placements.empty()) return;
  std::vector<bool> used(placements.size());
  const auto place = [&](VirtualDevice& device, const Location& names) {
    for (size_t index = 0; index < placements.size(); ++index) {
      const std::string& glob = placements[index].glob;
      if (std::ranges::none_of(names, [&](const std::string& name) { return matches(glob, name); }))
        continue;
      device = placements[index].device;
      used[index] = true;
    }
  };
  for (Value& param : module.main().params) place(param.virtual_device, {param.tensor.name()});
  for (Function* function : module.graph_functions()) {
    const std::unordered_set<Buffer> weights = find_weights(*function);
    for (Binding& binding : function->body) {
      Value& value = binding.results.front();
      if (binding.formula() == nullptr) continue;
      // The others are pinned too, or they would follow their neighbours.
      if (!value.virtual_device.kind && !weights.contains(value.tensor))
        value.virtual_device = value.virtual_device.with_defaults(default_device);
      place(value.virtual_device,
            value.location.empty() ? Location{value.tensor.name()} : value.location);
    }
  }
  if (const size_t unused = index_of(used, false); unused < used.size()) {
    fail("no node or input matches '{}'; 'weft inspect' shows their names",
         placements[unused].glob);
  }
}

}  // namespace weft::graph
