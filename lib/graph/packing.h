/// Copies of a formula's operands in other layouts, for the passes that prepare contractions.
#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Whether a map is a guard around a load, which a window can afford at every tap.
inline bool only_pads(const Formula& map) {
  return map.is_map() && map.value.is(Op::If) && map.value.arg(1).is(Op::Load) &&
         !map.value.arg(2).reads_memory();
}

/// One axis of a packed operand: its extent, and its index in the axes of the reader.
struct PackedAxis {
  Expr extent;
  Expr index;
};

std::vector<PackedAxis> axes_used(const std::vector<Axis>& axes, const Expr& operand);

/// The operand at the given positions along some axes, and zero past their ends.
Expr padded_at(const Expr& operand, const std::vector<Axis>& axes,
               const std::vector<Expr>& positions);

/// Takes apart those of `axes` that an operand, or else the whole value, divides, so that it need
/// not. `axes` are some of the formula's, whose value is rewritten.
///
///   over [k < 64] %scale[k / 32]    =>    over [k0 < 2, k1 < 32] %scale[k0]
void split_at_divisions(Formula& formula, std::vector<Axis>& axes,
                        std::optional<size_t> operand = {});

/// How far `load` moves for a step along `axis`, on average and at typical sizes.
double average_stride(const Expr& load, const Axis& axis);

/// Sorts axes into the order in which they lie in the memory that `load` reads.
void sort_by_stride(std::vector<Axis>& axes, const Expr& load);

/// Adds helpers for one binding to the body that it is about to join.
class Packer {
 public:
  using Element = std::function<Expr(const std::vector<Expr>&)>;

  Packer(const Binding& reader, std::vector<Binding>& body) : reader_(reader), body_(body) {}

  Buffer add(std::string_view suffix, Formula formula);
  /// Adds a map with the given axes, and returns the reader's load from it. An axis that the reader
  /// indexes by a plain variable stands for that variable in what `element` returns.
  Expr pack(const std::vector<PackedAxis>& layout, const Element& element);
  Expr copy_in_order(const std::vector<Axis>& axes, const Expr& operand);

 private:
  const Binding& reader_;
  std::vector<Binding>& body_;
};

}  // namespace weft::graph
