/// The loop IR: one kernel, as loops around blocks and stores. docs/loop-ir.md is its reference.
#pragma once

#include <variant>

#include "arith/visit.h"
#include "loop/formula.h"

namespace weft::loop {

enum class LoopKind : uint8_t {
  Serial,
  Parallel,  // Over the workgroups of a GPU, or the tasks of a CPU.
  Thread,    // Over the threads of a workgroup. What no such loop holds, the first thread does.
  Vectorized,
  Unrolled,
  Pipelined,  // Serial, and fetches what it stages one iteration ahead.
};

/// The most iterations that a loop may have to be unrolled or vectorized.
constexpr int64_t kMaxUnrolledExtent = 256;

struct For {
  Axis axis;
  LoopKind kind = LoopKind::Serial;
  /// Whether its iterations add to the same elements. Those of other loops are independent.
  bool reduces = false;
  /// For parallel and thread loops: 0, 1 or 2 for x, y or z.
  size_t dimension = 0;
  bool operator==(const For&) const = default;
};

struct If {
  Expr condition;
  bool operator==(const If&) const = default;
};

enum class Scope : uint8_t {
  Local,   // Memory of one thread.
  Shared,  // Memory of one workgroup.
  Tile,    // Registers that only tile operations touch.
};

/// Declares scratch that lives to the end of the enclosing body. It starts undefined.
struct Allocate {
  Buffer buffer;
  Scope scope = Scope::Local;
  bool operator==(const Allocate&) const = default;
};

struct Store {
  Expr target;  // Has the form of a load.
  Expr value;
  bool operator==(const Store&) const = default;

  /// If the value combines the target with one other term, that term. Otherwise null.
  Expr combined_term() const;
};

/// A formula at one point of its domain. It remembers the whole domain, which is what lets a
/// schedule move it to other loops.
struct Block {
  Buffer buffer;
  Formula formula;
  std::vector<Expr> bindings;  // The value of each axis, spatial ones first.
  bool operator==(const Block&) const = default;

  /// The element that it writes, and the value that it contributes to it.
  Expr target() const;
  Expr value() const;
};

enum class TileOp : uint8_t { Fill, Load, MultiplyAdd, Store };

/// An operation on whole register tiles. Its body, loops around one store, is its meaning; a back
/// end may use a matrix instruction instead.
struct Tile {
  TileOp op;
  bool operator==(const Tile&) const = default;
};

/// Hints that an element will be read. The offset is row-major, and may be out of range.
struct Prefetch {
  Buffer buffer;
  Expr offset;
  bool operator==(const Prefetch&) const = default;
};

/// All threads of the workgroup wait here, and then see what the others have written.
struct Barrier {
  bool operator==(const Barrier&) const = default;
};

struct Stmt;
using Body = std::vector<Stmt>;

struct Stmt {
  std::variant<For, If, Allocate, Store, Block, Tile, Prefetch, Barrier> node;
  Body body{};  // Of a For, If or Tile.

  template <class Node>
  Node* as() {
    return std::get_if<Node>(&node);
  }
  template <class Node>
  const Node* as() const {
    return std::get_if<Node>(&node);
  }
  bool operator==(const Stmt&) const = default;
};

struct Kernel {
  std::string name;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  Body body;

  std::vector<Buffer> parameters() const { return concatenated(inputs, outputs); }
};

/// Whether a CPU kernel's only output could be given the memory of an input. Code must not assume
/// that such a pair lies apart.
inline bool may_overwrite(const Buffer& output, const Buffer& input) {
  return output.type() == input.type() && output.shape() == input.shape();
}

Body single(Stmt stmt);
/// Appends `more`, leaving out allocations that `body` already has.
void splice(Body& body, Body more);

/// `inner` within `loops`, outermost first.
Body nest(const std::vector<For>& loops, Body inner);

/// A block within one fresh loop for each of its axes.
Body nest_block(const Buffer& buffer, const Formula& formula);

/// The loops and the store that a tile operation consists of.
struct TileParts {
  std::vector<Axis> axes;
  Store store;
};
TileParts parts_of_tile(const Stmt& tile);

/// Calls `callback` on every statement, parents first.
template <class Statements, class Callback>
void walk(Statements& body, const Callback& callback) {
  for (auto& stmt : body) {
    callback(stmt);
    walk(stmt.body, callback);
  }
}

/// Puts rule(stmt) in the place of each statement, children first.
void transform(Body& body, const std::function<Body(Stmt)>& rule);

/// The expressions that a statement holds itself, without those of its body.
std::vector<Expr*> exprs_of(Stmt& stmt);
std::vector<Expr> exprs_of(const Stmt& stmt);

/// The buffers that those expressions read. A store's target is not among them.
std::vector<Buffer> buffers_read(const Stmt& stmt);
using weft::buffers_read;

std::vector<Allocate> allocations_of(const Body& body);

void rewrite_exprs(Body& body, const std::function<Expr(const Expr&)>& rule);
void substitute(Body& body, const std::unordered_map<Expr, Expr>& replacements);

/// Moves every use of `from` to `to`, with its indices passed through `reindex`.
void replace_buffer(Body& body, const Buffer& from, const Buffer& to,
                    const std::function<std::vector<Expr>(const std::vector<Expr>&)>& reindex);

/// The symbols that a kernel needs as scalar arguments, in order of name.
std::vector<Expr> symbols_of(const Kernel& kernel);

/// Checks scopes, types and the placement of loops. Throws an Error that names the fault.
void verify(const Kernel& kernel);

}  // namespace weft::loop
