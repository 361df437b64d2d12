#include "arith/simplify.h"
#include "arith/visit.h"
#include "loop/passes/passes.h"
#include "loop/words.h"

namespace weft::loop {
namespace {

bool is_half(const Buffer& buffer) {
  return is_float(buffer.type()) && size_of(buffer.type()) == 2 && buffer.rank() == 1;
}

class WordPacker {
 public:
  explicit WordPacker(const Kernel& kernel) {
    const std::vector<Allocate> allocations = allocations_of(kernel.body);
    const bool has_tiles = std::ranges::count(allocations, Scope::Tile, &Allocate::scope) > 0;
    std::vector<Buffer> buffers = kernel.parameters();
    for (const auto& [buffer, scope] : allocations) {
      if (scope != Scope::Shared || !has_tiles) continue;
      buffers.push_back(buffer);
      if (buffer.type() == DType::F32)
        words_[buffer] = Buffer(buffer.name(), DType::U32, buffer.shape());
    }
    for (const Buffer& buffer : buffers) {
      if (is_half(buffer))
        words_[buffer] =
            Buffer(buffer.name(), DType::U32, {simplify(ceil_div(buffer.shape()[0], 2))});
    }
    walk(kernel.body, [&](const Stmt& stmt) {
      if (const auto* loop = stmt.as<For>()) simplify_.bind(loop->axis);
      keep_unpaired(stmt.body);
    });
    keep_unpaired(kernel.body);
  }

  void run(Kernel& kernel) {
    if (words_.empty()) return;
    pack(kernel.body);
    for (auto* buffers : {&kernel.inputs, &kernel.outputs}) {
      for (Buffer& buffer : *buffers) buffer = words_.contains(buffer) ? words_[buffer] : buffer;
    }
  }

 private:
  static const Store* half_store(const Body& body, size_t index) {
    const Store* store = index < body.size() ? body[index].as<Store>() : nullptr;
    return store != nullptr && is_half(store->target.buffer()) ? store : nullptr;
  }

  void keep_unpaired(const Body& body) {
    for (size_t index = 0; index < body.size(); ++index) {
      const Store* first = half_store(body, index);
      const Store* second = half_store(body, index + 1);
      if (first == nullptr) continue;
      const Buffer& buffer = first->target.buffer();
      const bool is_pair = second != nullptr && second->target.buffer() == buffer &&
                           loads_of(second->value, buffer).empty() &&
                           simplify_.proves(eq(first->target.arg(0) % 2, 0) &
                                            eq(second->target.arg(0), first->target.arg(0) + 1));
      if (is_pair) ++index;
      if (!is_pair) words_.erase(buffer);
    }
  }

  Expr from_words(const Expr& expr) {
    return rewrite(expr, [&](const Expr& load) {
      if (!load.is(Op::Load) || !words_.contains(load.buffer())) return load;
      const Buffer& words = words_[load.buffer()];
      if (!is_half(load.buffer())) return bitcast(load.type(), words(load.args()));
      return half_of(load.type(), words({simplify_(load.arg(0) / 2)}), simplify_(load.arg(0) % 2));
    });
  }

  void pack(Body& body) {
    for (size_t index = 0; index < body.size(); ++index) {
      Stmt& stmt = body[index];
      if (const auto* loop = stmt.as<For>()) simplify_.bind(loop->axis);
      if (auto* allocate = stmt.as<Allocate>(); allocate && words_.contains(allocate->buffer))
        allocate->buffer = words_[allocate->buffer];
      pack(stmt.body);
      Store* store = stmt.as<Store>();
      if (store == nullptr || !words_.contains(store->target.buffer())) {
        for (Expr* field : exprs_of(stmt)) *field = from_words(*field);
        continue;
      }
      const Buffer buffer = store->target.buffer();
      const std::vector<Expr> at =
          mapped(store->target.args(), [&](const Expr& offset) { return from_words(offset); });
      if (!is_half(buffer)) {
        *store = {words_[buffer](at), bitcast(DType::U32, from_words(store->value))};
        continue;
      }
      *store = {words_[buffer]({simplify_(at[0] / 2)}),
                word_of(from_words(store->value), from_words(body[index + 1].as<Store>()->value))};
      body.erase(body.begin() + static_cast<ptrdiff_t>(index) + 1);
    }
  }

  std::unordered_map<Buffer, Buffer> words_;
  Simplifier simplify_;
};

}  // namespace

void pack_words(Kernel& kernel, const Target& target) {
  if (target.is_gpu()) WordPacker(kernel).run(kernel);
}

}  // namespace weft::loop
