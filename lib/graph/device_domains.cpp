#include "graph/device_domains.h"

namespace weft::graph {

DeviceDomains::Domain DeviceDomains::add() {
  entries_.push_back({entries_.size()});
  return entries_.size() - 1;
}

DeviceDomains::Domain DeviceDomains::find(Domain domain) {
  while (entries_[domain].parent != domain)
    domain = entries_[domain].parent = entries_[entries_[domain].parent].parent;
  return domain;
}

void DeviceDomains::pin(Domain domain, const VirtualDevice& device, const std::string& origin) {
  if (device == VirtualDevice{}) return;
  Entry& entry = entries_[find(domain)];
  const auto joined = entry.device.joined(device);
  if (!joined)
    fail("conflicting devices: {} for {}, and {} for {}", entry.device, entry.origin, device,
         origin);
  if (*joined != entry.device) entry.origin = origin;
  entry.device = *joined;
}

void DeviceDomains::unify(Domain a, Domain b) {
  a = find(a);
  b = find(b);
  if (a == b) return;
  if (entries_[a].size < entries_[b].size) std::swap(a, b);
  pin(a, entries_[b].device, entries_[b].origin);
  entries_[a].size += entries_[b].size;
  entries_[b].parent = a;
}

void DeviceDomains::try_unify(Domain a, Domain b) {
  if (device(a).joined(device(b))) unify(a, b);
}

}  // namespace weft::graph
