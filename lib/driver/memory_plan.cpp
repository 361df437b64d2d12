#include "driver/memory_plan.h"

#include <numeric>

#include "arith/simplify.h"
#include "base/artifact.h"

namespace weft::driver {
namespace {

/// An allocation with its size, and a place that would suit the symbols' typical values.
struct Piece {
  Allocation allocation;
  Expr bytes;
  int64_t typical_bytes;
  int64_t typical_offset = -1;
  std::vector<size_t> neighbours{};  // Those that are alive at the same time.
};

/// With more neighbours than this on average, the search for gaps would take quadratic time.
constexpr size_t kMostNeighbours = 256;

/// Says whether there were few enough. The pieces are in the order of their first steps.
bool find_neighbours(std::vector<Piece>& pieces) {
  size_t budget = std::max<size_t>(kMostNeighbours * pieces.size(), 1 << 22);
  for (size_t own = 0; own < pieces.size(); ++own) {
    for (size_t later = own + 1; later < pieces.size() && pieces[later].allocation.first_step <=
                                                              pieces[own].allocation.last_step;
         ++later) {
      if (--budget == 0) return false;
      pieces[own].neighbours.push_back(later);
      pieces[later].neighbours.push_back(own);
    }
  }
  return true;
}

template <class Key>
std::vector<size_t> sorted_by(const std::vector<Piece>& pieces, const Key& key) {
  std::vector<size_t> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return key(pieces[index]); });
  return order;
}

/// Places the largest first, each in the lowest gap among its neighbours.
void place_at_typical_sizes(std::vector<Piece>& pieces) {
  for (const size_t index :
       sorted_by(pieces, [](const Piece& piece) { return -piece.typical_bytes; })) {
    Piece& next = pieces[index];
    std::ranges::sort(next.neighbours, {},
                      [&](size_t other) { return std::pair(pieces[other].typical_offset, other); });
    int64_t offset = 0;
    for (const size_t other : next.neighbours) {
      const Piece& placed = pieces[other];
      if (placed.typical_offset < 0) continue;
      if (placed.typical_offset >= offset + next.typical_bytes) break;
      offset = std::max(offset, placed.typical_offset + placed.typical_bytes);
    }
    next.typical_offset = offset;
  }
}

/// The largest of some offsets, as a balanced tree.
Expr highest(std::span<const Expr> offsets) {
  if (offsets.size() <= 1) return offsets.empty() ? 0 : offsets.front();
  return max(highest(offsets.first(offsets.size() / 2)),
             highest(offsets.subspan(offsets.size() / 2)));
}

Expr highest_of(const std::vector<Expr>& ends) {
  std::unordered_set<Expr> seen;
  std::vector<Expr> distinct;
  std::ranges::copy_if(ends, std::back_inserter(distinct),
                       [&](const Expr& end) { return seen.insert(end).second; });
  return highest(distinct);
}

/// Only the order of that placement is kept: each tensor starts above every lower one that it
/// meets, which is right whatever the symbols turn out to be. Gives up on a stack too deep to
/// state.
std::optional<MemoryPlan> stack_on_neighbours(const std::vector<Piece>& pieces) {
  constexpr int kMostDepth = 1000;
  MemoryPlan plan;
  std::vector<Expr> ends(pieces.size());
  // A measurement must not move what has been computed before it.
  for (const size_t index : sorted_by(pieces, [](const Piece& piece) {
         return std::pair(piece.allocation.stage, piece.typical_offset);
       })) {
    std::vector<Expr> below;
    for (const size_t other : pieces[index].neighbours) {
      if (ends[other]) below.push_back(ends[other]);
    }
    const Expr offset = highest_of(below);
    if (offset.node()->depth > kMostDepth) return std::nullopt;
    for (const Buffer& tensor : pieces[index].allocation.tensors) plan.offsets[tensor] = offset;
    ends[index] = offset + pieces[index].bytes;
  }
  plan.bytes = highest_of(ends);
  return plan;
}

}  // namespace

Expr bytes_of(const Buffer& tensor) {
  return simplify(product(tensor.shape()) * size_of(tensor.type()));
}

int64_t alignment_on(const VirtualDevice& device) {
  return device.is_gpu() ? artifact::kGpuAlignment : artifact::kTensorAlignment;
}

MemoryPlan plan_memory(const graph::Module& module, const graph::Function& function,
                       const VirtualDevice& device) {
  std::vector<Piece> pieces =
      mapped(find_lifetimes(module, function, device), [&](const Allocation& allocation) {
        const Expr bytes =
            simplify(ceil_div(bytes_of(allocation.tensors.front()), alignment_on(device)) *
                     alignment_on(device));
        return Piece{allocation, bytes, typical_size(bytes)};
      });
  if (find_neighbours(pieces)) {
    place_at_typical_sizes(pieces);
    if (auto plan = stack_on_neighbours(pieces)) return *plan;
  }
  // So much is alive at once that sharing would save little.
  MemoryPlan plan;
  Simplifier simplify;
  for (const Piece& piece : pieces) {
    for (const Buffer& tensor : piece.allocation.tensors) plan.offsets[tensor] = plan.bytes;
    plan.bytes = simplify(plan.bytes + piece.bytes);
  }
  return plan;
}

}  // namespace weft::driver
