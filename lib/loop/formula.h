#pragma once

#include "arith/parser.h"
#include "arith/printer.h"
#include "target/target.h"

namespace weft {

/// Defines each element of a tensor. A graph primitive is a formula, and so is the loop IR block
/// that it lowers to.
///
///   map [i, j] %x[j, i] + %bias[j]
///   reduce max [i] over [k < 10] %x[i, k]
///   contract [m, n] over [k < 64] %a[m, k] * %b[k, n]
struct Formula {
  enum class Kind : uint8_t {
    Map,
    Reduce,
    /// A sum of products of two operands. It stays apart from Reduce so that it gets tiles.
    Contract,
  };

  Kind kind = Kind::Map;
  std::vector<Axis> axes{};
  std::vector<Axis> reduce_axes{};
  Op combiner = Op::Add;
  Expr value{};
  /// The register tile of a contraction whose operands are packed for one.
  std::optional<TileShape> tile{};

  bool is_map() const { return kind == Kind::Map; }
  bool is_contraction() const { return kind == Kind::Contract; }
  std::vector<Axis> all_axes() const { return concatenated(axes, reduce_axes); }

  /// The value with `indices` in place of the spatial axes.
  Expr at(const std::vector<Expr>& indices) const;

  /// The axis along which a tiled contraction's tiles have their rows: the last that the right
  /// operand does not use. Their columns lie along the last axis.
  size_t row_axis() const;

  /// How far `load` moves in memory for a step along `axis`, if that is the same everywhere.
  std::optional<Expr> stride(const Expr& load, const Axis& axis) const;

  /// Whether two neighbouring axes walk every operand as one axis would.
  bool walks_as_one(const Axis& outer, const Axis& inner) const;

  /// Whether `load` reads a buffer of this formula's size, each element at its own offset.
  bool reads_in_place(const Expr& load) const;

  /// Whether this is a map with the shape of `operand` that reads it at its own position only.
  bool is_pointwise_in(const Buffer& operand) const;

  /// The axes that `index` counts through like the digits of a number, the highest first. None if
  /// it is anything else.
  ///
  ///   digits_of(i * 32 + j)   =>   [i, j]   where j < 32
  std::vector<Axis> digits_of(const Expr& index) const;
  /// Whether this is a map that takes a matrix in tiles of the given shape, and stores each apart.
  bool retiles(const Buffer& operand, const std::optional<TileShape>& shape) const;
  /// How many leading indices of `load` are this formula's own leading axes, extents included.
  size_t aligned_axes(const Expr& load) const;

  /// Whether a reduction runs along memory, so that its last reduce axis is the one to vectorise.
  bool reduces_rows() const;

  bool operator==(const Formula&) const = default;
};

/// Checks that `formula` is well formed and defines the elements of `result`.
void verify(const Formula& formula, const Buffer& result);

std::string print_formula(Printer& printer, const Formula& formula);
Formula parse_formula(Parser& parser, const Buffer& result);

}  // namespace weft
