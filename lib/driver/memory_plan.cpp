#include "driver/memory_plan.h"

#include "arith/simplify.h"
#include "base/artifact.h"

namespace weft::driver {
namespace {

struct Allocation {
  Buffer tensor;
  size_t first_step;
  size_t last_step;
  Expr bytes;
  int64_t typical_bytes;
  size_t stage;  // How many extents have been measured by its first step.
  int64_t typical_offset = 0;

  bool meets(const Allocation& other) const {
    return first_step <= other.last_step && other.first_step <= last_step;
  }
};

std::vector<Allocation> find_lifetimes(const graph::Function& function,
                                       const VirtualDevice& device) {
  const auto sources = find_view_sources(function);
  const auto storage_of = [&](const Buffer& tensor) {
    return sources.contains(tensor) ? sources.at(tensor) : tensor;
  };
  std::vector<Allocation> allocations;
  size_t stage = 0;
  std::unordered_map<Buffer, size_t> index_of;
  const auto allocate = [&](const Buffer& tensor, size_t step) {
    const Expr bytes =
        simplify(ceil_div(bytes_of(tensor), alignment_on(device)) * alignment_on(device));
    if (index_of.emplace(tensor, allocations.size()).second)
      allocations.push_back({tensor, step, step, bytes, typical_size(bytes), stage});
  };
  const auto use = [&](const Buffer& tensor, size_t step) {
    if (const auto found = index_of.find(storage_of(tensor)); found != index_of.end())
      allocations[found->second].last_step = step;
  };

  const auto is_here = [&](const VirtualDevice& other) {
    return device.is_gpu() ? other.place() == device : !other.is_gpu();
  };
  for (const graph::Value& param : function.params) {
    if (device.is_gpu() && is_here(param.virtual_device) && !param.is_cache)
      allocate(param.tensor, 0);
  }
  size_t step = 1;
  for (const graph::Binding& binding : function.body) {
    if (const auto* append = std::get_if<graph::Append>(&binding.op)) use(append->rows, step++);
    const bool is_step = std::holds_alternative<graph::Call>(binding.op) ||
                         std::holds_alternative<graph::DeviceCopy>(binding.op);
    if (!is_step || binding.call(graph::Call::Kind::Repack)) continue;
    for (const Buffer& operand : binding.operands()) use(operand, step);
    for (const graph::Value& result : binding.results) {
      const auto* copy = std::get_if<graph::DeviceCopy>(&binding.op);
      const bool passes_through = copy != nullptr && copy->from.is_gpu() && !device.is_gpu();
      if (is_here(result.virtual_device) || passes_through) allocate(result.tensor, step);
    }
    ++step;
    if (binding.call(graph::Call::Kind::Measure)) ++stage;
  }
  for (const graph::Result& result : function.results) {
    const Buffer storage = storage_of(result.tensor);
    const bool is_param = std::ranges::count(function.params, storage, &graph::Value::tensor) > 0;
    if (!device.is_gpu() && (is_param || result.virtual_device.is_gpu())) allocate(storage, step);
    use(storage, step);
  }
  return allocations;
}

/// Places the largest first, each in the lowest gap among those that it meets.
void place_at_typical_sizes(std::vector<Allocation>& allocations) {
  std::ranges::stable_sort(allocations, std::greater(), &Allocation::typical_bytes);
  for (auto next = allocations.begin(); next != allocations.end(); ++next) {
    for (auto placed = allocations.begin(); placed != next; ++placed) {
      if (!placed->meets(*next)) continue;
      if (placed->typical_offset >= next->typical_offset + next->typical_bytes) break;
      next->typical_offset =
          std::max(next->typical_offset, placed->typical_offset + placed->typical_bytes);
    }
    // Those already placed stay sorted by offset.
    std::rotate(std::ranges::upper_bound(allocations.begin(), next, next->typical_offset, {},
                                         &Allocation::typical_offset),
                next, next + 1);
  }
}

/// The largest of some offsets, as a balanced tree.
Expr highest(std::span<const Expr> offsets) {
  if (offsets.size() <= 1) return offsets.empty() ? 0 : offsets.front();
  return max(highest(offsets.first(offsets.size() / 2)),
             highest(offsets.subspan(offsets.size() / 2)));
}

}  // namespace

Expr bytes_of(const Buffer& tensor) {
  return simplify(product(tensor.shape()) * size_of(tensor.type()));
}

std::unordered_map<Buffer, Buffer> find_view_sources(const graph::Function& function) {
  std::unordered_map<Buffer, Buffer> sources;
  for (const graph::Binding& binding : function.body) {
    if (const auto* append = std::get_if<graph::Append>(&binding.op))
      sources.emplace(binding.tensor(), append->source);
    if (const auto* view = std::get_if<graph::View>(&binding.op)) {
      sources.emplace(binding.tensor(),
                      sources.contains(view->source) ? sources.at(view->source) : view->source);
    }
  }
  return sources;
}

int64_t alignment_on(const VirtualDevice& device) {
  return device.is_gpu() ? artifact::kGpuAlignment : artifact::kTensorAlignment;
}

MemoryPlan plan_memory(const graph::Function& function, const VirtualDevice& device) {
  std::vector<Allocation> allocations = find_lifetimes(function, device);
  place_at_typical_sizes(allocations);
  // A measurement must not move what has been computed before it.
  std::ranges::stable_sort(allocations, {}, &Allocation::stage);

  // Only the order of that placement is kept: each tensor starts above every lower one that it
  // meets, which is right whatever the symbols turn out to be.
  MemoryPlan plan;
  std::vector<Expr> ends;
  std::vector<Expr> distinct_ends;
  for (const Allocation& allocation : allocations) {
    std::vector<Expr> below;
    for (size_t lower = 0; lower < ends.size(); ++lower) {
      if (allocations[lower].meets(allocation)) append_unique(below, ends[lower]);
    }
    plan.offsets[allocation.tensor] = highest(below);
    ends.push_back(plan.offsets[allocation.tensor] + allocation.bytes);
    append_unique(distinct_ends, ends.back());
  }
  plan.bytes = highest(distinct_ends);
  return plan;
}

}  // namespace weft::driver
