#include "arith/simplify.h"
#include "graph/binding_limit.h"
#include "graph/packing.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// Bounds both the depth of expressions and the size of kernels.
constexpr int64_t kMostNodes = 300;

bool only_moves(const Formula& map) {
  return map.value.is(Op::Load) && std::ranges::none_of(map.value.args(), &Expr::reads_memory);
}

bool widens(const Formula& map) {
  return map.value.is(Op::Cast) && map.value.type() == DType::F32 &&
         map.value.arg(0).type() == DType::F16 && only_moves({.value = map.value.arg(0)});
}

bool same_size(const Shape& a, const Shape& b) { return simplify(product(a) - product(b)) == 0; }

class Inliner {
 public:
  Inliner(Function& function, const Target& target)
      : function_(function),
        limit_(function, target),
        users_(count_users(function)),
        weights_(find_weights(function)) {
    for (Binding& binding : function.body) {
      if (binding.formula() != nullptr) definitions_[binding.tensor()] = &binding;
    }
  }

  /// Inlines the maps that cost nothing to repeat.
  void inline_free_maps() {
    run([&](const Binding& producer, const Binding& consumer) {
      const Formula& map = *producer.formula();
      if (is_repacked_weight(producer) && !weights_.contains(consumer.tensor()) &&
          !consumer.formula()->is_contraction())
        return false;
      const bool is_cheap = !map.value.reads_memory() && node_count(map.value) <= 32;
      if (widens(map) && consumer.device().is_gpu() && consumer.formula()->is_contraction())
        return true;
      return only_moves(map) || (is_cheap && !consumer.formula()->is_contraction());
    });
  }

  void inline_single_uses() {
    run([&](const Binding& producer, const Binding& consumer) {
      if (decompresses(producer) && !weights_.contains(consumer.tensor()))
        return !consumer.formula()->is_map() || gathers_from(consumer, producer);
      return users_[producer.tensor()] == 1 && is_worth_inlining(producer, consumer);
    });
  }

 private:
  void run(const std::function<bool(const Binding&, const Binding&)>& wanted) {
    for (Binding& consumer : function_.body) {
      if (consumer.formula() == nullptr) continue;
      const auto try_operand = [&](const Buffer& operand) {
        const auto found = definitions_.find(operand);
        if (found == definitions_.end()) return false;
        Binding& producer = *found->second;
        const Formula& map = *producer.formula();
        const bool is_weight = weights_.contains(operand);
        if (!map.is_map() ||
            (!is_weight && producer.device().without_scope() != consumer.device().without_scope()))
          return false;
        return (consumer.formula()->tile ? joins_staging(producer, consumer)
                                         : wanted(producer, consumer)) &&
               inline_into(consumer, producer);
      };
      while (std::ranges::any_of(consumer.operands(), try_operand)) {
      }
    }
  }

  /// A tiled contraction's operands have been packed on purpose, except those that its kernel
  /// stages.
  bool joins_staging(const Binding& producer, const Binding& consumer) const {
    const Formula& map = *producer.formula();
    if (weights_.contains(producer.tensor())) return false;
    if (consumer.device().is_gpu()) return only_moves(map) || only_pads(map) || widens(map);
    const Expr& product = consumer.formula()->value;
    return !without_cast(product.arg(0)).is(Op::Load) &&
           loads_of(product.arg(1), producer.tensor()).empty() &&
           (only_moves(map) ||
            (users_.at(producer.tensor()) == 1 && !finishes_reduction(producer)));
  }

  /// Whether a map turns a large weight into one that is much larger.
  bool decompresses(const Binding& binding) const {
    constexpr int64_t kLeastBytes = 64 << 10;

    int64_t read = 0;
    for (const Buffer& operand : binding.operands()) read += typical_bytes(operand);
    return weights_.contains(binding.tensor()) && read >= kLeastBytes / 8 &&
           typical_bytes(binding.tensor()) >= std::max(kLeastBytes, read * 3 / 2) &&
           std::ranges::any_of(binding.operands(), [&](const Buffer& operand) {
             return size_of(operand.type()) < size_of(binding.tensor().type());
           });
  }

  static bool gathers_from(const Binding& consumer, const Binding& producer) {
    return std::ranges::all_of(
        loads_of(consumer.formula()->value, producer.tensor()),
        [](const Expr& load) { return std::ranges::any_of(load.args(), &Expr::reads_memory); });
  }

  bool inline_into(Binding& consumer, Binding& producer) {
    Formula& formula = *consumer.formula();
    const Expr value = Simplifier(formula.all_axes())(
        replace_loads(formula.value, producer.tensor(),
                      [&](const auto& indices) { return producer.formula()->at(indices); }));
    if (node_count(value) > kMostNodes || count_checks(value) < count_checks(formula.value))
      return false;

    if (!limit_.allows(consumer.device(), {value}) ||
        !limit_.can_compute(consumer.device(), producer))
      return false;

    for (const Buffer& operand : consumer.operands()) --users_[operand];
    formula.value = value;
    for (const Buffer& operand : consumer.operands()) ++users_[operand];
    if (!only_moves(*producer.formula())) {
      Location location = producer.results.front().location;
      merge_location(location, consumer.results.front().location);
      consumer.results.front().location = location;
    }
    if (users_[producer.tensor()] == 0) {
      for (const Buffer& operand : producer.operands()) --users_[operand];
      // Each link of a long chain would otherwise keep its own copy of the chain so far.
      producer.formula()->value = constant(producer.tensor().type(), 0);
    }
    return true;
  }

  /// Reordering a weight is free, since it happens at compile time, and its reader may count on it.
  bool is_repacked_weight(const Binding& binding) const {
    const Formula& map = *binding.formula();
    return weights_.contains(binding.tensor()) && only_moves(map) &&
           same_size(map.value.buffer().shape(), binding.tensor().shape()) &&
           !map.reads_in_place(map.value);
  }

  static size_t count_checks(const Expr& value) { return collect(value, Op::CheckIndex).size(); }

  bool is_worth_inlining(const Binding& producer, const Binding& consumer) const {
    const Formula& map = *producer.formula();
    const Formula& user = *consumer.formula();
    const Shape& shape = producer.tensor().shape();
    if (user.is_contraction()) return false;
    if (weights_.contains(producer.tensor()) && !weights_.contains(consumer.tensor())) return false;
    // A weight in narrow elements is the form worth keeping.
    if (weights_.contains(producer.tensor()) &&
        size_of(map.value.type()) < std::min<int64_t>(size_of(user.value.type()), 4))
      return false;
    const std::vector<Expr> loads = loads_of(user.value, producer.tensor());
    if (loads.size() != 1) return false;

    const bool one_to_one = same_size(shape, extents_of(user.all_axes()));
    if (retiles_product(producer, consumer)) return true;
    if (finishes_reduction(producer))
      return user.is_map() && one_to_one && collect(user.value, Op::If).empty();
    if (!user.is_map()) return one_to_one || only_pads(map);
    return std::ranges::all_of(user.axes, [&](const Axis& axis) {
      // Both halves of a split float come from one evaluation.
      return axis.extent == 1 || axis.extent == 2 || uses(loads.front(), axis.var);
    });
  }

  /// Whether `consumer` would be a product's epilogue too, and write the next one's packed operand.
  bool retiles_product(const Binding& map, const Binding& consumer) const {
    const Formula& user = *consumer.formula();
    if (consumer.device().is_gpu() || user.axes.size() <= map.tensor().rank()) return false;
    return std::ranges::any_of(map.operands(), [&](const Buffer& operand) {
      const auto found = definitions_.find(operand);
      return found != definitions_.end() &&
             user.retiles(map.tensor(), found->second->formula()->tile) &&
             map.formula()->is_pointwise_in(operand);
    });
  }

  bool finishes_reduction(const Binding& map) const {
    return std::ranges::any_of(map.operands(), [&](const Buffer& operand) {
      const auto found = definitions_.find(operand);
      return found != definitions_.end() && !found->second->formula()->is_map() &&
             same_size(operand.shape(), map.tensor().shape());
    });
  }

  Function& function_;
  BindingLimit limit_;
  std::unordered_map<Buffer, int64_t> users_;
  std::unordered_set<Buffer> weights_;
  std::unordered_map<Buffer, Binding*> definitions_;
};

}  // namespace

void inline_maps(Function& function, const Target& target) {
  Inliner(function, target).inline_free_maps();
  eliminate_dead_code(function);
  Inliner(function, target).inline_single_uses();
  eliminate_dead_code(function);
}

}  // namespace weft::graph
