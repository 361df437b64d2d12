/// Scalar expressions: the arithmetic of shapes, indices and elements in both IRs.
///
/// Nodes are immutable and interned, so two expressions are equal exactly when they are the same
/// node, and a subexpression that is used twice is stored, printed and computed once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "base/scalar.h"
#include "base/support.h"

namespace weft {

// clang-format off
enum class Op : uint8_t {
  Constant,
  Symbol,      // An extent known when the model runs, 0 to kMaxExtent. Identified by its name.
  Var,         // A loop or axis variable. Identified by its node; the name is a hint.
  Load,
  Cast, Bitcast,
  // Integer Div and Mod round towards minus infinity, and give any value for a zero divisor.
  // Float Mod is C's fmod. Min and Max keep NaN.
  Add, Sub, Mul, Div, Mod, Min, Max, Pow,
  Eq, Ne, Lt, Le,
  And, Or, Xor, Shl, Shr,
  Neg, Abs, Floor, Ceil, Round, Sqrt, Exp, Log, Erf, Tanh, Sin, Cos,
  Fma,
  Select,      // Evaluates both choices.
  If,          // Evaluates one choice, so it can guard a load.
  CheckIndex,  // (index, extent): the index. One out of range is clamped, and the run fails.
};
// clang-format on

/// The name of an operation as a function in IR text: "add", "exp".
std::string_view name_of(Op op);
std::optional<Op> op_named(std::string_view name);

class Buffer;
struct ExprNode;

class Expr {
 public:
  Expr() = default;
  // NOLINTBEGIN(google-explicit-constructor): index formulas read better with bare numbers.
  template <std::integral Integer>
  Expr(Integer index) : Expr(Scalar::of_integer(DType::I64, static_cast<int64_t>(index))) {}
  Expr(Scalar value);
  // NOLINTEND(google-explicit-constructor)

  static Expr symbol(std::string name);
  static Expr var(std::string name);
  /// Checks the operand types, and folds constant operands.
  static Expr make(Op op, std::vector<Expr> args);
  /// As above, for Cast and Bitcast, whose result has the given type.
  static Expr make(Op op, DType type, std::vector<Expr> args);

  /// The same operation on other operands.
  Expr with_args(std::vector<Expr> args) const;

  Op op() const;
  DType type() const;
  const std::vector<Expr>& args() const;
  const Expr& arg(size_t index) const { return args()[index]; }
  const Scalar& value() const;      // Constant
  const std::string& name() const;  // Symbol, Var
  const Buffer& buffer() const;     // Load

  bool is(Op op) const { return this->op() == op; }
  /// The value of an integer or bool constant.
  std::optional<int64_t> as_integer() const;
  /// Whether it holds a load or an index check.
  bool reads_memory() const;

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr& other) const { return node_ == other.node_; }
  const ExprNode* node() const { return node_.get(); }

 private:
  friend class Buffer;
  static Expr intern(ExprNode node);

  std::shared_ptr<const ExprNode> node_;
};

using Shape = std::vector<Expr>;

/// A dense row-major array: a value in graph IR, memory in loop IR. Copies are the same buffer.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::string name, DType type, Shape shape);

  const std::string& name() const { return data_->name; }
  DType type() const { return data_->type; }
  const Shape& shape() const { return data_->shape; }
  size_t rank() const { return data_->shape.size(); }
  /// Counts up in order of creation.
  uint64_t serial() const { return data_->serial; }

  /// A load of one element.
  Expr operator()(std::vector<Expr> indices) const;

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Buffer& other) const { return data_ == other.data_; }

 private:
  struct Data {
    std::string name;
    DType type;
    Shape shape;
    uint64_t serial;
  };
  std::shared_ptr<const Data> data_;
};

struct ExprNode {
  Op op = Op::Constant;
  DType type = DType::I64;
  std::vector<Expr> args{};
  Scalar value{};
  std::string name{};
  Buffer buffer{};
  uint64_t serial = 0;    // Of a Var.
  uint64_t var_bits = 0;  // A Bloom filter of the variables below, which prunes searches.
  bool reads_memory = false;
  uint16_t depth = 0;  // Bounded, since all work on expressions recurses.
  size_t hash = 0;
};

inline Op Expr::op() const { return node_->op; }
inline DType Expr::type() const { return node_->type; }
inline const std::vector<Expr>& Expr::args() const { return node_->args; }
inline const Scalar& Expr::value() const { return node_->value; }
inline const std::string& Expr::name() const { return node_->name; }
inline const Buffer& Expr::buffer() const { return node_->buffer; }
inline bool Expr::reads_memory() const { return node_->reads_memory; }

/// A total order that is the same in every run.
std::strong_ordering compare(const Expr& a, const Expr& b);

inline Expr constant(DType type, double value) { return Scalar::of_real(type, value); }
inline Expr boolean(bool value) { return Scalar::of_integer(DType::Bool, value ? 1 : 0); }
inline Expr cast(DType type, const Expr& a) { return Expr::make(Op::Cast, type, {a}); }
inline Expr without_cast(const Expr& a) { return a.is(Op::Cast) ? a.arg(0) : a; }
inline Expr bitcast(DType type, const Expr& a) { return Expr::make(Op::Bitcast, type, {a}); }

inline Expr operator+(const Expr& a, const Expr& b) { return Expr::make(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Expr::make(Op::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Expr::make(Op::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Expr::make(Op::Div, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Expr::make(Op::Mod, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return Expr::make(Op::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return Expr::make(Op::Or, {a, b}); }
inline Expr operator-(const Expr& a) { return Expr::make(Op::Neg, {a}); }
inline Expr min(const Expr& a, const Expr& b) { return Expr::make(Op::Min, {a, b}); }
inline Expr max(const Expr& a, const Expr& b) { return Expr::make(Op::Max, {a, b}); }
inline Expr eq(const Expr& a, const Expr& b) { return Expr::make(Op::Eq, {a, b}); }
inline Expr ne(const Expr& a, const Expr& b) { return Expr::make(Op::Ne, {a, b}); }
inline Expr lt(const Expr& a, const Expr& b) { return Expr::make(Op::Lt, {a, b}); }
inline Expr le(const Expr& a, const Expr& b) { return Expr::make(Op::Le, {a, b}); }
inline Expr logical_not(const Expr& a) { return Expr::make(Op::Xor, {a, boolean(true)}); }
inline Expr clamp(const Expr& a, const Expr& low, const Expr& high) {
  return min(max(a, low), high);
}
inline Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return Expr::make(Op::Select, {condition, a, b});
}
inline Expr if_else(const Expr& condition, const Expr& a, const Expr& b) {
  return Expr::make(Op::If, {condition, a, b});
}

/// Division that rounds integers towards zero, as C's does.
Expr truncating_div(const Expr& a, const Expr& b);

/// The value that leaves a reduction by `combiner` unchanged.
Expr identity_of(Op combiner, DType type);

/// A variable that runs from 0 to extent - 1.
struct Axis {
  Expr var;
  Expr extent;
  bool operator==(const Axis&) const = default;
};

/// Fresh axes over `shape`, named prefix0, prefix1 and so on.
std::vector<Axis> make_axes(const Shape& shape, std::string_view prefix = "i");
inline std::vector<Expr> vars_of(const std::vector<Axis>& axes) { return mapped(axes, &Axis::var); }
inline Shape extents_of(const std::vector<Axis>& axes) { return mapped(axes, &Axis::extent); }

Expr product(const Shape& shape);
/// The row-major offset of `indices`, and its inverse.
Expr flatten_index(const std::vector<Expr>& indices, const Shape& shape);
std::vector<Expr> unflatten_index(Expr offset, const Shape& shape);
inline Expr offset_of(const Expr& load) {
  return flatten_index(load.args(), load.buffer().shape());
}

/// The extents as numbers, unless one is symbolic.
std::optional<std::vector<int64_t>> static_shape(const Shape& shape);

}  // namespace weft

template <>
struct std::hash<weft::Expr> {
  size_t operator()(const weft::Expr& expr) const { return expr ? expr.node()->hash : 0; }
};
template <>
struct std::hash<weft::Buffer> {
  size_t operator()(const weft::Buffer& buffer) const { return buffer ? buffer.serial() : 0; }
};
