#include "loop/ir.h"

#include "arith/visit.h"

namespace weft::loop {
namespace {

template <class Pointer, class Statement>
std::vector<Pointer> expr_fields(Statement& stmt) {
  if (auto* loop = stmt.template as<For>()) return {&loop->axis.extent};
  if (auto* branch = stmt.template as<If>()) return {&branch->condition};
  if (auto* store = stmt.template as<Store>()) return {&store->target, &store->value};
  if (auto* prefetch = stmt.template as<Prefetch>()) return {&prefetch->offset};
  std::vector<Pointer> fields;
  if (auto* block = stmt.template as<Block>()) {
    for (auto& binding : block->bindings) fields.push_back(&binding);
    fields.push_back(&block->formula.value);
  }
  return fields;
}

}  // namespace

Expr Store::combined_term() const {
  const size_t own = index_of(value.args(), target);
  return own < 2 && contains(std::array{Op::Add, Op::Mul, Op::Min, Op::Max}, value.op())
             ? value.arg(1 - own)
             : Expr();
}

Expr Block::target() const {
  return buffer({bindings.begin(), bindings.begin() + std::ssize(formula.axes)});
}

Expr Block::value() const {
  return weft::substitute(formula.value, zip_map(vars_of(formula.all_axes()), bindings));
}

Body single(Stmt stmt) {
  Body body;
  body.push_back(std::move(stmt));
  return body;
}

void splice(Body& body, Body more) {
  for (Stmt& stmt : more) {
    if (stmt.as<Allocate>() == nullptr || !contains(body, stmt)) body.push_back(std::move(stmt));
  }
}

Body nest(const std::vector<For>& loops, Body inner) {
  for (size_t depth = loops.size(); depth-- > 0;) inner = single({loops[depth], std::move(inner)});
  return inner;
}

Body nest_block(const Buffer& buffer, const Formula& formula) {
  std::vector<For> loops;
  Block block{buffer, formula, {}};
  for (const Axis& axis : formula.all_axes()) {
    block.bindings.push_back(Expr::var(axis.var.name()));
    loops.push_back({.axis = {block.bindings.back(), axis.extent},
                     .reduces = loops.size() >= formula.axes.size()});
  }
  return nest(loops, {{block}});
}

TileParts parts_of_tile(const Stmt& tile) {
  TileParts parts;
  for (const Stmt* stmt = &tile; stmt->body.size() == 1;) {
    stmt = &stmt->body.front();
    if (const auto* store = stmt->as<Store>()) return {parts.axes, *store};
    const auto* loop = stmt->as<For>();
    if (loop == nullptr || !loop->axis.extent.as_integer()) break;
    parts.axes.push_back(loop->axis);
  }
  fail("a tile operation must be loops of constant extent around one store");
}

void transform(Body& body, const std::function<Body(Stmt)>& rule) {
  Body result;
  for (Stmt& stmt : body) {
    transform(stmt.body, rule);
    std::ranges::move(rule(std::move(stmt)), std::back_inserter(result));
  }
  body = std::move(result);
}

std::vector<Expr*> exprs_of(Stmt& stmt) { return expr_fields<Expr*>(stmt); }

std::vector<Expr> exprs_of(const Stmt& stmt) {
  return mapped(expr_fields<const Expr*>(stmt), [](const Expr* field) { return *field; });
}

std::vector<Buffer> buffers_read(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  std::vector<Buffer> buffers;
  for (const Expr& expr :
       store != nullptr ? concatenated({store->value}, store->target.args()) : exprs_of(stmt)) {
    for (const Buffer& buffer : buffers_read(expr)) append_unique(buffers, buffer);
  }
  return buffers;
}

std::vector<Allocate> allocations_of(const Body& body) {
  std::vector<Allocate> allocations;
  walk(body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) append_unique(allocations, *allocate);
  });
  return allocations;
}

void rewrite_exprs(Body& body, const ExprRewrite& rule) {
  walk(body, [&](Stmt& stmt) {
    for (Expr* field : exprs_of(stmt)) *field = rule(*field);
  });
}

void substitute(Body& body, const ExprMap& replacements) {
  rewrite_exprs(body, [&](const Expr& expr) { return weft::substitute(expr, replacements); });
}

void replace_buffer(Body& body, const Buffer& from, const Buffer& to,
                    const std::function<std::vector<Expr>(const std::vector<Expr>&)>& reindex) {
  rewrite_exprs(body, [&](const Expr& expr) {
    return replace_loads(expr, from, [&](const auto& indices) { return to(reindex(indices)); });
  });
  walk(body, [&](Stmt& stmt) {
    if (auto* node = stmt.as<Allocate>(); node && node->buffer == from) node->buffer = to;
    if (auto* node = stmt.as<Prefetch>(); node && node->buffer == from) node->buffer = to;
  });
}

std::vector<Expr> symbols_of(const Kernel& kernel) {
  std::vector<Expr> symbols;
  const auto note = [&](const std::vector<Expr>& exprs) {
    for (const Expr& expr : exprs) {
      for (const Expr& symbol : collect(expr, Op::Symbol)) append_unique(symbols, symbol);
    }
  };
  for (const Buffer& buffer : kernel.parameters()) note(buffer.shape());
  walk(kernel.body, [&](const Stmt& stmt) {
    note(exprs_of(stmt));
    if (const auto* allocate = stmt.as<Allocate>()) note(allocate->buffer.shape());
  });
  std::ranges::sort(symbols, {}, &Expr::name);
  return symbols;
}

}  // namespace weft::loop
