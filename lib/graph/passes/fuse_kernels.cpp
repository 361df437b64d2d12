#include "arith/simplify.h"
#include "graph/attention.h"
#include "graph/binding_limit.h"
#include "graph/outline.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// Sharing fewer rows than this would leave threads idle, unless there is little to do anyway.
constexpr int64_t kEnoughRows = 8;
constexpr int64_t kLittleWork = 1 << 15;
constexpr size_t kMostStages = 24;

struct Group {
  std::vector<Binding> members;
  size_t row_axes = 0;  // The leading axes that all members share.
  bool open = true;     // Nothing outside has read from it yet, so it may still grow.
  size_t position = 0;  // Of its last member.

  bool defines(const Buffer& tensor) const {
    return std::ranges::find(members, tensor, &Binding::tensor) != members.end();
  }
};

class Fuser {
 public:
  Fuser(const Function& function, const Target& target)
      : target_(target),
        limit_(function, target),
        users_(count_users(function)),
        weights_(find_weights(function)) {}

  std::vector<Group> group(std::vector<Binding> body) {
    std::vector<Group> groups;
    std::unordered_map<Buffer, size_t> group_of;
    for (size_t position = 0; position < body.size(); ++position) {
      Binding& binding = body[position];
      std::vector<size_t> sources;
      for (const Buffer& operand : binding.operands()) {
        if (group_of.contains(operand)) append_unique(sources, group_of[operand]);
      }
      std::ranges::sort(sources, std::greater(),
                        [&](size_t index) { return groups[index].position; });
      const auto joined = std::ranges::find_if(
          sources, [&](size_t index) { return try_join(groups[index], binding); });
      const size_t own = joined != sources.end() ? *joined : groups.size();
      if (own == groups.size())
        groups.push_back({.members = {}, .row_axes = most_row_axes(binding)});
      for (size_t source : sources) groups[source].open = groups[source].open && source == own;
      for (const Value& result : binding.results) group_of[result.tensor] = own;
      groups[own].position = position;
      groups[own].members.push_back(std::move(binding));
    }
    std::ranges::sort(groups, {}, &Group::position);
    join_attention(groups);
    return groups;
  }

 private:
  /// On a GPU a product shares no rows, since most are too long. Attention's may be short enough.
  void join_attention(std::vector<Group>& groups) const {
    std::unordered_map<Buffer, size_t> ended_by;
    const auto source_of = [&](const Group& group) -> Group* {
      const Formula* first = group.members.front().formula();
      if (first == nullptr || !group.members.front().device().is_gpu()) return nullptr;
      for (const Buffer& operand : buffers_read(first->tile ? first->value.arg(0) : first->value)) {
        if (ended_by.contains(operand)) return &groups[ended_by[operand]];
      }
      return nullptr;
    };
    for (size_t index = 0; index < groups.size(); ++index) {
      Group& values = groups[index];
      Group* softmax = source_of(values);
      Group* scores = softmax != nullptr ? source_of(*softmax) : nullptr;
      for (const Binding& member : values.members) ended_by[member.tensor()] = index;
      if (scores == nullptr) continue;
      Group all{concatenated(concatenated(scores->members, softmax->members), values.members)};
      if (!tile_as_attention(all.members, users_, weights_,
                             target_.on(all.members.front().device())))
        continue;
      const Binding last = all.members.back();
      all.members.pop_back();
      if (!can_bind(all, last)) continue;
      for (const Binding& member : all.members) ended_by.erase(member.tensor());
      values.members = concatenated(all.members, {last});
      scores->members.clear();
      softmax->members.clear();
    }
    std::erase_if(groups, [](const Group& group) { return group.members.empty(); });
  }

  static size_t most_row_axes(const Binding& binding) {
    const Formula* formula = binding.formula();
    return binding.tensor().rank() - (formula != nullptr && formula->tile ? 1 : 0);
  }

  /// Whether a formula is best with a kernel to itself and its epilogue. Weights are divided among
  /// threads by columns, and a column reduction unrolls over rows, so neither shares rows.
  /// On a GPU a row belongs to one workgroup, which has no room for a tile as well.
  bool stands_alone(const Formula& formula, bool on_gpu) const {
    if (!formula.is_contraction()) return !formula.is_map() && !formula.reduces_rows();
    return on_gpu || !formula.tile ||
           std::ranges::any_of(buffers_read(formula.value),
                               [&](const Buffer& operand) { return weights_.contains(operand); });
  }

  bool try_join(Group& group, const Binding& binding) {
    const Binding& first = group.members.front();
    const Formula* formula = binding.formula();
    if (!group.open || formula == nullptr || first.formula() == nullptr ||
        group.members.size() >= kMostStages ||
        binding.device().without_scope() != first.device().without_scope()) {
      return false;
    }
    size_t row_axes = std::min(group.row_axes, most_row_axes(binding));
    for (const Expr& load : collect(formula->value, Op::Load)) {
      if (group.defines(load.buffer())) row_axes = std::min(row_axes, formula->aligned_axes(load));
    }
    const bool follows =
        group.members.size() == 1 && !first.formula()->is_map() && users_[first.tensor()] == 1;
    const bool is_epilogue = follows && formula->is_pointwise_in(first.tensor());
    const bool retiles = follows && !is_epilogue && !binding.device().is_gpu() &&
                         formula->retiles(first.tensor(), first.formula()->tile);
    if (!is_epilogue && !retiles && !can_share_rows(group, *formula, row_axes)) return false;
    if (!can_bind(group, binding)) return false;
    group.open = !retiles;
    group.row_axes = row_axes;
    return true;
  }

  bool can_bind(const Group& group, const Binding& last) const {
    if (!last.device().is_gpu()) return true;
    const Function kernel{.name = "", .body = concatenated(group.members, {last})};
    auto inner_users = count_users(kernel);
    const int64_t outputs = std::ranges::count_if(kernel.body, [&](const Binding& member) {
      return !users_.contains(member.tensor()) ||
             users_.at(member.tensor()) > inner_users[member.tensor()];
    });
    return limit_.allows(
        last.device(),
        mapped(kernel.body, [](const Binding& member) { return member.formula()->value; }), outputs,
        mapped(kernel.body, &Binding::tensor));
  }

  bool can_share_rows(const Group& group, const Formula& formula, size_t row_axes) const {
    std::vector<const Formula*> stages = {&formula};
    for (const Binding& member : group.members) stages.push_back(member.formula());
    std::vector<size_t> tiled_rows;
    int64_t work = 0;
    for (const Formula* stage : stages) {
      const bool on_gpu = group.members.front().device().is_gpu();
      if (stands_alone(*stage, on_gpu) ||
          (on_gpu && !stage->is_map() && stage->axes.size() != row_axes))
        return false;
      work = std::max(work, typical_count(stage->all_axes()));
      if (!stage->tile) continue;
      if (row_axes + 1 != stage->axes.size()) return false;
      append_unique(tiled_rows, stage->row_axis());
    }
    if (tiled_rows.size() > 1 || std::ranges::all_of(stages, &Formula::is_map)) return false;
    // Each stage keeps one axis to vectorise, and no more, or it would do better alone.
    if (std::ranges::any_of(
            stages, [&](const Formula* stage) { return stage->axes.size() > row_axes + 2; }))
      return false;
    const Shape shape = extents_of(formula.axes);
    const int64_t rows =
        typical_size(product({shape.begin(), shape.begin() + static_cast<ptrdiff_t>(row_axes)}));
    return rows >= kEnoughRows || work <= kLittleWork;
  }

  const Target& target_;
  BindingLimit limit_;
  std::unordered_map<Buffer, int64_t> users_;
  std::unordered_set<Buffer> weights_;
};

/// A word for what a kernel mostly does.
std::string_view describe(const std::vector<Binding>& members) {
  const auto count = [&](Formula::Kind kind) {
    return std::ranges::count(members, kind,
                              [](const Binding& member) { return member.formula()->kind; });
  };
  if (count(Formula::Kind::Contract) + count(Formula::Kind::Reduce) > 1) return "rows";
  if (count(Formula::Kind::Contract) > 0) return "contract";
  return count(Formula::Kind::Reduce) > 0 ? "reduce" : "map";
}

void fuse_function(Function& function, const Module& module, const Target& target,
                   std::vector<Function>& kernels) {
  const std::unordered_map<Buffer, Value> values = values_of(function);
  for (Binding& binding : function.body) {
    const Formula* map = binding.formula();
    if (map != nullptr && map->is_map() && map->value.is(Op::Load) &&
        map->reads_in_place(map->value) &&
        values.at(map->value.buffer()).virtual_device.place() == binding.device().place()) {
      binding.op = View{map->value.buffer()};
    }
  }
  const Outliner outliner(function);
  Fuser fuser(function, target);
  for (Group& group : fuser.group(std::exchange(function.body, {}))) {
    if (group.members.front().formula() == nullptr) {
      function.body.push_back(std::move(group.members.front()));
      continue;
    }
    const std::string name = module.unused_name(describe(group.members), kernels.size());
    auto [kernel, call] = outliner.outline(Call::Kind::Launch, name, std::move(group.members));
    kernels.push_back(std::move(kernel));
    function.body.push_back(std::move(call));
  }
}

}  // namespace

void fuse_kernels(Module& module, const Target& target) {
  std::vector<Function> kernels;
  const auto names =
      module.called([](const Call& call) { return call.kind != Call::Kind::Launch; });
  for (Function& function : module.functions) {
    if (names.contains(function.name)) fuse_function(function, module, target, kernels);
  }
  module.functions = concatenated(std::move(kernels), module.functions);
}

}  // namespace weft::graph
