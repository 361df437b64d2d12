#include <unordered_set>

#include "arith/visit.h"
#include "loop/launch.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

struct Touch {
  Buffer buffer;
  bool writes;
  bool by_first_thread;
  bool operator==(const Touch&) const = default;
};
using Touches = std::vector<Touch>;

class BarrierInserter {
 public:
  explicit BarrierInserter(const Kernel& kernel) {
    walk(kernel.body, [&](const Stmt& stmt) {
      if (const auto* allocate = stmt.as<Allocate>(); allocate && allocate->scope == Scope::Shared)
        between_threads_.insert(allocate->buffer);
      for (const Buffer& buffer : buffers_read(stmt)) {
        if (contains(kernel.outputs, buffer)) between_threads_.insert(buffer);
      }
    });
  }

  /// `pending` holds what has been touched since the last barrier.
  void insert(Body& body, Touches& pending) const {
    Body result;
    for (Stmt& stmt : body) {
      if (stmt.as<Barrier>() != nullptr) pending.clear();
      if (needs_all_threads(stmt) && !is_thread_loop(stmt) && stmt.as<Tile>() == nullptr) {
        // A loop's end runs into its start again, and a loop or branch may not run at all.
        Touches inner = pending;
        insert(stmt.body, inner);
        if (stmt.as<For>() && stmt.as<For>()->kind != LoopKind::Parallel) insert(stmt.body, inner);
        for (const Touch& touch : inner) append_unique(pending, touch);
      } else {
        Touches own;
        collect_touches(stmt, false, own);
        if (std::ranges::any_of(own,
                                [&](const Touch& touch) { return conflicts(touch, pending); })) {
          result.push_back({Barrier{}});
          pending.clear();
        }
        for (const Touch& touch : own) append_unique(pending, touch);
      }
      result.push_back(std::move(stmt));
    }
    body = std::move(result);
  }

 private:
  static bool conflicts(const Touch& next, const Touches& pending) {
    return std::ranges::any_of(pending, [&](const Touch& earlier) {
      return earlier.buffer == next.buffer && (earlier.writes || next.writes) &&
             !(earlier.by_first_thread && next.by_first_thread);
    });
  }

  void collect_touches(const Stmt& stmt, bool in_threads, Touches& touches) const {
    // The first thread alone updates the result of a reduction across threads.
    const bool combines = is_thread_loop(stmt) && stmt.as<For>()->reduces;
    const Store* store = (combines ? stmt.body.front() : stmt).as<Store>();
    const auto note = [&](const Buffer& buffer, bool writes) {
      const bool by_first_thread = combines ? buffer == store->target.buffer() : !in_threads;
      if (between_threads_.contains(buffer))
        append_unique(touches, {buffer, writes, by_first_thread});
    };
    for (const Buffer& buffer : buffers_read(combines ? stmt.body.front() : stmt))
      note(buffer, false);
    if (store != nullptr) return note(store->target.buffer(), true);
    for (const Stmt& inner : stmt.body)
      collect_touches(inner, in_threads || needs_all_threads(stmt), touches);
  }

  std::unordered_set<Buffer> between_threads_;
};

}  // namespace

void insert_barriers(Kernel& kernel) {
  Touches pending;
  BarrierInserter(kernel).insert(kernel.body, pending);
}

}  // namespace weft::loop
