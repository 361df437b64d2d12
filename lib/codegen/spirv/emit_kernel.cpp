#include "codegen/spirv/emit_matrices.h"

namespace weft::spirv {
namespace {

using namespace loop;

class KernelEmitter {
 public:
  KernelEmitter(const Kernel& kernel, const GpuCapabilities& gpu)
      : kernel_(kernel),
        gpu_(gpu),
        workgroup_(workgroup_size(kernel)),
        layout_(kernel, gpu),
        builder_(
            gpu.has("shaderSignedZeroInfNanPreserveFloat32"),
            std::ranges::count(allocations_of(kernel.body), Scope::Tile, &Allocate::scope) > 0),
        memory_(builder_, kernel, layout_, gpu),
        exprs_(builder_, memory_, gpu),
        matrices_(builder_, memory_, exprs_, kernel, gpu) {}

  Shader run() {
    workgroup_.check_within(gpu_.along_axes("maxComputeWorkGroupSize"), "a workgroup");
    Launch launch(kernel_);
    for (size_t index = 0; index < launch.scalars.size(); ++index)
      exprs_.define_symbol(launch.scalars[index], memory_.symbol(index));
    for (const Buffer& buffer : kernel_.parameters()) {
      const Expr limit = simplify(le(product(buffer.shape()), INT32_MAX));
      if (limit == boolean(false))
        fail("the device lacks indices for a tensor of {} elements", product(buffer.shape()));
      if (limit != boolean(true)) append_unique(launch.size_limits, limit);
    }
    for (const Allocate& allocation : allocations_of(kernel_.body)) {
      if (allocation.scope != Scope::Tile) memory_.allocate(allocation);
    }
    emit_grid();
    for (const Expr& limit : exprs_.size_limits()) append_unique(launch.size_limits, limit);
    Words words = builder_.finish(workgroup_);
    gpu_.check_meets(builder_.needs());
    return {std::move(words), layout_, builder_.needs(), launch};
  }

 private:
  /// The runtime folds a grid that is too long for an axis, so a workgroup goes by its number.
  void emit_grid() {
    constexpr int64_t kAlwaysFits = 65535;
    Grid grid(kernel_);
    const Axis number{Expr::var("workgroup"), simplify(grid.volume())};
    substitute(grid.body, grid.position_of(number.var));
    if (grid.axes[0].extent == number.extent &&
        number.extent.as_integer().value_or(INT64_MAX) <= kAlwaysFits) {
      exprs_.define_loop(number, builder_.builtin(spv::BuiltInWorkgroupId, 0));
      return emit(grid.body);
    }
    Id index = builder_.builtin(spv::BuiltInWorkgroupId, 2);
    for (const uint32_t axis : {1, 0}) {
      index = builder_.value(spv::OpIMul, builder_.word(),
                             {index, builder_.builtin(spv::BuiltInNumWorkgroups, axis)});
      index = builder_.value(spv::OpIAdd, builder_.word(),
                             {index, builder_.builtin(spv::BuiltInWorkgroupId, axis)});
    }
    branch(test(spv::OpULessThan, index, exprs_.emit_extent(number.extent)), [&] {
      exprs_.define_loop(number, index);
      emit(grid.body);
    });
  }

  void emit(const Body& body) {
    exprs_.find_quads(body);
    for (std::span<const Stmt> rest = body; !rest.empty();) {
      // What no thread loop holds is done once.
      const auto is_done_once = [](const Stmt& stmt) {
        return !needs_all_threads(stmt) && stmt.as<Barrier>() == nullptr;
      };
      const auto others = in_threads_ ? rest.begin() : std::ranges::find_if_not(rest, is_done_once);
      size_t count = others - rest.begin();
      if (count > 0) {
        if (!std::all_of(rest.begin(), others,
                         [](const Stmt& stmt) { return stmt.as<Allocate>(); })) {
          for_threads({}, [&] { emit(Body(rest.begin(), others)); });
        }
      } else if (rest.front().as<Store>() != nullptr) {
        count = exprs_.emit_stores(rest);
      } else {
        if (rest.front().as<Tile>() == nullptr) matrices_.forget_fragments();
        std::visit([&](const auto& node) { emit(node, rest.front()); }, rest.front().node);
        if (rest.front().as<Tile>() == nullptr) matrices_.forget_fragments();
        count = 1;
      }
      rest = rest.subspan(count);
    }
  }

  void emit(const For& loop, const Stmt& stmt) {
    if (loop.kind != LoopKind::Thread) {
      ++loop_depth_;
      builder_.loop(exprs_.emit_extent(loop.axis.extent),
                    [&](Id index) { emit_iteration(stmt, index); });
      --loop_depth_;
      return;
    }
    if (loop.reduces) return emit_reduction(stmt);
    if (in_threads_) return emit_threads(stmt);
    std::set<size_t> dimensions = {loop.dimension};
    walk(stmt.body, [&](const Stmt& inner) {
      if (is_thread_loop(inner)) dimensions.insert(inner.as<For>()->dimension);
    });
    for_threads(dimensions, [&] { emit_threads(stmt); });
  }

  void emit(const If& node, const Stmt& stmt) {
    branch(exprs_.emit(node.condition), [&] { emit(stmt.body); });
  }
  void emit(const Tile& /*tile*/, const Stmt& stmt) {
    if (in_threads_)
      fail("a tile operation on a GPU is for all threads, and this is inside a thread loop");
    matrices_.emit(stmt);
  }

  void emit(const Barrier& /*barrier*/, const Stmt& /*stmt*/) {
    builder_.barrier(memory_.shares_outputs());
  }
  static void emit(const Allocate& /*allocate*/, const Stmt& /*stmt*/) {}
  static void emit(const Prefetch& /*prefetch*/, const Stmt& /*stmt*/) {}
  static void emit(const auto& /*node*/, const Stmt& /*stmt*/) {
    fail("the kernel has not been lowered");
  }

  void emit_iteration(const Stmt& loop, Id index) {
    exprs_.scoped([&] {
      exprs_.define_loop(loop.as<For>()->axis, index);
      emit(loop.body);
    });
  }

  void emit_threads(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const Id thread = builder_.builtin(spv::BuiltInLocalInvocationId, loop.dimension);
    if (exprs_.facts().range_of(loop.axis.extent).min == workgroup_[loop.dimension])
      return emit_iteration(stmt, thread);
    branch(test(spv::OpSLessThan, thread, exprs_.emit_extent(loop.axis.extent)),
           [&] { emit_iteration(stmt, thread); });
  }

  /// Emits `body` for the threads that are first along every axis but the given ones.
  void for_threads(std::set<size_t> dimensions, const std::function<void()>& body) {
    for (size_t axis = 0; axis < 3; ++axis) {
      if (workgroup_[axis] == 1 || !dimensions.insert(axis).second) continue;
      const Id first = test(spv::OpIEqual, builder_.builtin(spv::BuiltInLocalInvocationId, axis),
                            builder_.number(0));
      return branch(first, [&] { for_threads(dimensions, body); });
    }
    in_threads_ = true;
    exprs_.scoped(body);
    in_threads_ = false;
  }

  /// Each subgroup reduces its threads' terms, whatever its width, and the first thread adds those
  /// up.
  void emit_reduction(const Stmt& stmt) {
    const For& loop = *stmt.as<For>();
    const Store* store = stmt.body.size() == 1 ? stmt.body.front().as<Store>() : nullptr;
    if (in_threads_ || store == nullptr || !store->combined_term()) {
      fail("the threads of loop {} must combine one term each into one element", loop.axis.var);
    }
    const DType type = store->value.type();
    const Op combiner = store->value.op();
    const Buffer term("term", type, {});
    const Buffer parts("parts", type, {workgroup_.volume()});
    memory_.allocate({term, Scope::Local});
    memory_.allocate({parts, Scope::Shared});
    const Id zero = builder_.number(0);
    memory_.store(term, zero, exprs_.emit(identity_of(combiner, type)));
    const Stmt terms{For{loop.axis, loop.kind, false, loop.dimension},
                     {{Store{term({}), store->combined_term()}}}};
    emit(*terms.as<For>(), terms);

    const Id part = emit_subgroup_reduction(builder_, combiner, type, memory_.load(term, zero));
    branch(builder_.value(spv::OpGroupNonUniformElect, builder_.boolean(),
                          {builder_.number(spv::ScopeSubgroup)}),
           [&] { memory_.store(parts, builder_.builtin(spv::BuiltInSubgroupId), part); });
    builder_.barrier(false);
    const Axis subgroup{Expr::var("subgroup"), workgroup_.volume()};
    const Stmt sum{
        For{subgroup},
        {{Store{store->target, Expr::make(combiner, {store->target, parts({subgroup.var})})}}}};
    for_threads({}, [&] {
      builder_.loop(builder_.builtin(spv::BuiltInNumSubgroups),
                    [&](Id index) { emit_iteration(sum, index); });
    });
    // In a loop, the next round must not overwrite the parts before they are added.
    if (loop_depth_ > 0) builder_.barrier(false);
  }

  Id test(spv::Op op, Id a, Id b) { return builder_.value(op, builder_.boolean(), {a, b}); }
  void branch(Id condition, const std::function<void()>& body) {
    builder_.if_then(condition, [&] { exprs_.scoped(body); });
  }

  const Kernel& kernel_;
  const GpuCapabilities& gpu_;
  Dim3 workgroup_;
  Layout layout_;
  Builder builder_;
  Memory memory_;
  ExprEmitter exprs_;
  MatrixEmitter matrices_;
  bool in_threads_ = false;
  int loop_depth_ = 0;
};

}  // namespace

Shader compile(const Kernel& kernel, const GpuCapabilities& gpu) {
  Shader shader = KernelEmitter(kernel, gpu).run();
  validate(shader.words);
  return shader;
}

}  // namespace weft::spirv
