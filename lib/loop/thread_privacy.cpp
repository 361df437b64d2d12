#include "loop/thread_privacy.h"

#include "arith/simplify.h"
#include "loop/launch.h"

namespace weft::loop {
namespace {

/// The box of elements that one thread touches through one access.
struct Footprint {
  std::array<Expr, 3> threads;  // The extent of the thread loop along each axis, if there is one.
  std::vector<Expr> bounds;
  bool operator==(const Footprint&) const = default;
};

class PrivacyCheck {
 public:
  PrivacyCheck(Buffer buffer, const std::vector<Axis>& outer)
      : buffer_(std::move(buffer)), simplify_(outer) {}

  bool must_share(const Body& body) {
    collect(body);
    const auto is_first_thread = [](const Footprint& footprint) {
      return footprint.threads == std::array<Expr, 3>();
    };
    if (!has_block_ || std::ranges::all_of(footprints_, is_first_thread)) return false;
    return !is_exact_ ||
           std::ranges::count(footprints_, footprints_.front()) != std::ssize(footprints_);
  }

 private:
  void collect(const Body& body) {
    for (const Stmt& stmt : body) {
      if (const auto* block = stmt.as<Block>()) {
        if (block->buffer == buffer_) note(block->target(), true);
        for (const Expr& load : loads_of(block->value(), buffer_)) note(load, false);
      } else {
        for (const Expr& expr : exprs_of(stmt)) {
          const auto* store = stmt.as<Store>();
          for (const Expr& load : loads_of(expr, buffer_))
            note(load, store != nullptr && store->target == load && in_tile_);
        }
      }
      const bool was_in_tile = std::exchange(in_tile_, in_tile_ || stmt.as<Tile>() != nullptr);
      if (const auto* loop = stmt.as<For>()) loops_.push_back(*loop);
      collect(stmt.body);
      if (stmt.as<For>() != nullptr) loops_.pop_back();
      in_tile_ = was_in_tile;
    }
  }

  void note(const Expr& access, bool is_definition) {
    Footprint footprint;
    ExprMap same_threads;
    std::vector<Expr> inner;
    Expr points = 1;
    for (const For& loop : loops_) {
      const Expr extent = weft::substitute(loop.axis.extent, same_threads);
      if (loop.kind == LoopKind::Thread) {
        is_exact_ = is_exact_ && !(is_definition && loop.reduces);
        footprint.threads.at(loop.dimension) = extent;
        simplify_.bind({same_threads[loop.axis.var] = threads_.at(loop.dimension), extent});
        continue;
      }
      simplify_.bind({loop.axis.var, extent});
      inner.push_back(loop.axis.var);
      if (uses(access, loop.axis.var)) points = points * extent;
    }
    Expr volume = 1;
    for (const Expr& index : access.args()) {
      const auto [low, high] = simplify_.relax(weft::substitute(index, same_threads), inner);
      is_exact_ = is_exact_ && low && high && !index.reads_memory();
      if (!is_exact_) break;
      footprint.bounds.insert(footprint.bounds.end(), {low, high});
      volume = volume * (high - low + 1);
    }
    // The writer must fill its box, or a reader of the same box could meet another thread's
    // element.
    if (is_definition) is_exact_ = is_exact_ && simplify_.proves(eq(volume, points));
    has_block_ = has_block_ || is_definition;
    footprints_.push_back(std::move(footprint));
  }

  Buffer buffer_;
  Simplifier simplify_;
  const std::array<Expr, 3> threads_ = {Expr::var("x"), Expr::var("y"), Expr::var("z")};
  std::vector<For> loops_;
  std::vector<Footprint> footprints_;
  bool has_block_ = false;
  bool is_exact_ = true;
  bool in_tile_ = false;
};

void share_in(Body& body, const std::vector<Axis>& outer) {
  if (std::ranges::none_of(body, holds_thread_loop)) return;
  for (Stmt& stmt : body) {
    auto* allocate = stmt.as<Allocate>();
    if (allocate != nullptr && allocate->scope == Scope::Local &&
        PrivacyCheck(allocate->buffer, outer).must_share(body)) {
      allocate->scope = Scope::Shared;
    }
    share_in(stmt.body,
             stmt.as<For>() != nullptr ? concatenated(outer, {stmt.as<For>()->axis}) : outer);
  }
}

}  // namespace

void share_between_threads(Kernel& kernel) { share_in(kernel.body, {}); }

}  // namespace weft::loop
