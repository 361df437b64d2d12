/// Searching and rewriting expressions. Each function meets a shared subexpression once.
#pragma once

#include "arith/expr.h"

namespace weft {

using ExprMap = std::unordered_map<Expr, Expr>;
using ExprRewrite = std::function<Expr(const Expr&)>;

/// Calls `callback` on every distinct node, operands first.
void visit(const Expr& root, const std::function<void(const Expr&)>& callback);

/// Rebuilds from the leaves up, putting rule(node) in each node's place.
Expr rewrite(const Expr& root, const ExprRewrite& rule);

/// Replaces each key of `replacements`, all at once.
Expr substitute(const Expr& root, const ExprMap& replacements);
ExprMap zip_map(const std::vector<Expr>& from, const std::vector<Expr>& to);

/// Replaces each load of `buffer` by element(indices).
Expr replace_loads(const Expr& root, const Buffer& buffer,
                   const std::function<Expr(const std::vector<Expr>&)>& element);

bool uses(const Expr& root, const Expr& var);
bool uses_any(const Expr& root, const std::vector<Expr>& vars);

/// The distinct nodes with the given operation, operands first.
std::vector<Expr> collect(const Expr& root, Op op);
std::vector<Expr> loads_of(const Expr& root, const Buffer& buffer);
std::vector<Buffer> buffers_read(const Expr& root);
int64_t node_count(const Expr& root);
/// The most operations that follow one another, with those that find an element counted as none.
int64_t chain_length(const Expr& root);

}  // namespace weft
