#include "arith/simplify.h"
#include "loop/launch.h"

namespace weft::loop {
namespace {

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), buffers_(kernel.parameters()) {}

  void check(const Body& body) {
    if (in_threads() && body.size() > 1 && std::ranges::any_of(body, holds_thread_loop)) {
      fail("a thread loop inside another must have nothing beside it");
    }
    const size_t declared = buffers_.size();
    for (const Stmt& stmt : body) {
      std::visit([&](const auto& node) { check(node, stmt); }, stmt.node);
    }
    buffers_.resize(declared);
  }

 private:
  void check(const For& loop, const Stmt& stmt) {
    const Expr& var = loop.axis.var;
    check(loop.axis.extent);
    if (contains(vars_, var)) fail("loop {} is inside itself", var);
    if (vectorized_) fail("loop {} is inside a vectorized loop", var);
    if (loop.kind == LoopKind::Parallel && loop.reduces) fail("loop {} reduces in parallel", var);
    const bool needs_bound = loop.kind == LoopKind::Vectorized || loop.kind == LoopKind::Unrolled;
    if (needs_bound && simplify_.range_of(loop.axis.extent).max > kMaxUnrolledExtent) {
      fail("loop {} needs an extent of at most {}", var, kMaxUnrolledExtent);
    }
    const bool is_bound = loop.kind == LoopKind::Parallel || loop.kind == LoopKind::Thread;

    if (!is_bound && loop.dimension != 0)
      fail("loop {} has an axis, and is neither parallel nor over threads", var);
    if (is_bound && contains(bound_, std::pair(loop.kind, loop.dimension)))
      fail("loop {} is inside another along the same axis", var);
    if (loop.kind == LoopKind::Thread && loop.reduces &&
        (in_threads() || stmt.body.size() != 1 || !stmt.body.front().body.empty())) {
      fail(
          "loop {} reduces over threads, so it must hold one statement and be in no other thread "
          "loop",
          var);
    }
    bound_.emplace_back(loop.kind, loop.dimension);
    simplify_.bind(loop.axis);
    vars_.push_back(var);
    vectorized_ = loop.kind == LoopKind::Vectorized;
    check(stmt.body);
    vectorized_ = false;
    vars_.pop_back();
    bound_.pop_back();
  }

  void check(const Barrier& /*barrier*/, const Stmt& /*stmt*/) const {
    if (in_threads()) fail("a barrier is inside a thread loop");
  }

  bool in_threads() const {
    return std::ranges::count(bound_, LoopKind::Thread, &std::pair<LoopKind, size_t>::first) > 0;
  }

  void check(const If& branch, const Stmt& stmt) {
    check(branch.condition);
    if (branch.condition.type() != DType::Bool) fail("a condition must be a bool");
    check(stmt.body);
  }

  void check(const Allocate& allocate, const Stmt& /*stmt*/) {
    if (allocate.scope == Scope::Shared && in_threads())
      fail("the shared %{} is declared inside a thread loop", allocate.buffer.name());

    for (const Expr& extent : allocate.buffer.shape()) {
      if (extent.reads_memory() || !collect(extent, Op::Var).empty()) {
        fail("the shape of %{} is not made of numbers and symbols", allocate.buffer.name());
      }
    }
    buffers_.push_back(allocate.buffer);
  }

  void check(const Store& store, const Stmt& /*stmt*/) {
    const Buffer& buffer = store.target.buffer();
    check(store.target);
    check(store.value);
    if (contains(kernel_.inputs, buffer)) fail("%{} is an input, and is written", buffer.name());
    if (store.value.type() != buffer.type()) {
      fail("%{} holds {}, and is given {}", buffer.name(), buffer.type(), store.value.type());
    }
  }

  void check(const Block& block, const Stmt& stmt) {
    verify(block.formula, block.buffer);
    if (block.bindings.size() != block.formula.all_axes().size()) {
      fail("block %{} needs one binding for each axis", block.buffer.name());
    }
    check(Store{block.target(), block.value()}, stmt);
  }

  void check(const Tile& /*tile*/, const Stmt& stmt) {
    parts_of_tile(stmt);
    check(stmt.body);
  }

  void check(const Prefetch& prefetch, const Stmt& /*stmt*/) {
    check(prefetch.buffer);
    check(prefetch.offset);
  }

  void check(const Buffer& buffer) const {
    if (!contains(buffers_, buffer)) fail("%{} is used outside its scope", buffer.name());
  }

  void check(const Expr& expr) const {
    visit(expr, [&](const Expr& node) {
      if (node.is(Op::Load)) check(node.buffer());
      if (node.is(Op::Var) && !contains(vars_, node)) fail("{} is used outside its loop", node);
    });
  }

  const Kernel& kernel_;
  std::vector<Buffer> buffers_;
  std::vector<Expr> vars_;
  std::vector<std::pair<LoopKind, size_t>> bound_;
  Simplifier simplify_;
  bool vectorized_ = false;
};

}  // namespace

void verify(const Kernel& kernel) {
  in_context("kernel @" + kernel.name, [&] { Verifier(kernel).check(kernel.body); });
}

}  // namespace weft::loop
