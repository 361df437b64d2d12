#pragma once

#include "target/virtual_device.h"

namespace weft::graph {

/// Sets of values that must be on the same device, each with what is known of that device.
/// A union-find, so that planning takes linear time.
class DeviceDomains {
 public:
  using Domain = size_t;

  Domain add();
  const VirtualDevice& device(Domain domain) { return entries_[find(domain)].device; }

  /// These two refuse a conflict, naming where both sides were pinned.
  void pin(Domain domain, const VirtualDevice& device, const std::string& origin);
  void unify(Domain a, Domain b);
  /// Leaves two that conflict apart.
  void try_unify(Domain a, Domain b);

 private:
  struct Entry {
    Domain parent;
    size_t size = 1;
    VirtualDevice device{};
    std::string origin{};
  };

  Domain find(Domain domain);

  std::vector<Entry> entries_;
};

}  // namespace weft::graph
