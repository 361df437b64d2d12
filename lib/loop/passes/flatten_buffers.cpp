#include "arith/simplify.h"
#include "loop/passes/passes.h"

namespace weft::loop {

void flatten_buffers(Kernel& kernel) {
  std::unordered_map<Buffer, Buffer> flat;
  const auto flatten = [&](Buffer& buffer) {
    if (buffer.rank() == 0) return;
    if (!flat.contains(buffer)) {
      flat[buffer] = Buffer(buffer.name(), buffer.type(), {simplify(product(buffer.shape()))});
    }
    buffer = flat[buffer];
  };
  std::ranges::for_each(kernel.inputs, flatten);
  std::ranges::for_each(kernel.outputs, flatten);
  walk(kernel.body, [&](Stmt& stmt) {
    if (stmt.as<Block>() != nullptr) fail("flatten_buffers needs lower_blocks to run first");
    if (auto* prefetch = stmt.as<Prefetch>()) flatten(prefetch->buffer);
    auto* allocate = stmt.as<Allocate>();
    if (allocate != nullptr && allocate->scope != Scope::Tile) flatten(allocate->buffer);
  });
  rewrite_exprs(kernel.body, [&](const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) {
      const auto found = node.is(Op::Load) ? flat.find(node.buffer()) : flat.end();
      return found == flat.end() ? node : found->second({offset_of(node)});
    });
  });
}

}  // namespace weft::loop
