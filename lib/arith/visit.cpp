#include "arith/visit.h"

#include <unordered_set>

namespace weft {
namespace {

template <class Enter, class Leave>
void walk(const Expr& expr, std::unordered_set<const ExprNode*>& seen, const Enter& enter,
          const Leave& leave) {
  if (!enter(expr) || !seen.insert(expr.node()).second) return;
  for (const Expr& arg : expr.args()) walk(arg, seen, enter, leave);
  leave(expr);
}

template <class Enter, class Rule>
Expr rebuild(const Expr& expr, ExprMap& done, const Enter& enter, const Rule& rule) {
  if (!enter(expr)) return expr;
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  Expr result = rule(expr.with_args(
      mapped(expr.args(), [&](const Expr& arg) { return rebuild(arg, done, enter, rule); })));
  done.emplace(expr, result);
  return result;
}

bool always(const Expr& /*expr*/) { return true; }

}  // namespace

void visit(const Expr& root, const std::function<void(const Expr&)>& callback) {
  std::unordered_set<const ExprNode*> seen;
  walk(root, seen, always, callback);
}

Expr rewrite(const Expr& root, const ExprRewrite& rule) {
  ExprMap done;
  return rebuild(root, done, always, rule);
}

Expr substitute(const Expr& root, const ExprMap& replacements) {
  uint64_t var_bits = 0;
  bool only_vars = true;
  for (const auto& [from, to] : replacements) {
    var_bits |= from.node()->var_bits;
    only_vars = only_vars && from.is(Op::Var);
  }
  ExprMap done = replacements;
  return rebuild(
      root, done,
      [&](const Expr& expr) { return !only_vars || (expr.node()->var_bits & var_bits) != 0; },
      std::identity());
}

ExprMap zip_map(const std::vector<Expr>& from, const std::vector<Expr>& to) {
  ExprMap result;
  for (size_t index = 0; index < from.size(); ++index) result.emplace(from[index], to.at(index));
  return result;
}

Expr replace_loads(const Expr& root, const Buffer& buffer,
                   const std::function<Expr(const std::vector<Expr>&)>& element) {
  ExprMap done;
  return rebuild(root, done, std::mem_fn(&Expr::reads_memory), [&](const Expr& expr) {
    return expr.is(Op::Load) && expr.buffer() == buffer ? element(expr.args()) : expr;
  });
}

bool uses(const Expr& root, const Expr& var) {
  bool found = false;
  std::unordered_set<const ExprNode*> seen;
  const auto enter = [&](const Expr& expr) {
    found = found || expr == var;
    return !found && (expr.node()->var_bits & var.node()->var_bits) == var.node()->var_bits;
  };
  walk(root, seen, enter, [](const Expr&) {});
  return found;
}

bool uses_any(const Expr& root, const std::vector<Expr>& vars) {
  return std::ranges::any_of(vars, [&](const Expr& var) { return uses(root, var); });
}

std::vector<Expr> collect(const Expr& root, Op op) {
  std::vector<Expr> found;
  visit(root, [&](const Expr& expr) {
    if (expr.is(op)) found.push_back(expr);
  });
  return found;
}

std::vector<Expr> loads_of(const Expr& root, const Buffer& buffer) {
  std::vector<Expr> loads = collect(root, Op::Load);
  std::erase_if(loads, [&](const Expr& load) { return load.buffer() != buffer; });
  return loads;
}

std::vector<Buffer> buffers_read(const Expr& root) {
  std::vector<Buffer> buffers;
  for (const Expr& load : collect(root, Op::Load)) append_unique(buffers, load.buffer());
  return buffers;
}

int64_t chain_length(const Expr& root) {
  std::unordered_map<Expr, int64_t> lengths;
  visit(root, [&](const Expr& node) {
    int64_t length = 0;
    for (const Expr& arg : node.args()) length = std::max(length, lengths[arg] + 1);
    lengths[node] = node.is(Op::Load) || !node.reads_memory() ? 0 : length;
  });
  return lengths[root];
}

int64_t node_count(const Expr& root) {
  int64_t count = 0;
  visit(root, [&](const Expr&) { ++count; });
  return count;
}

}  // namespace weft
