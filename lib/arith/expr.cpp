#include "arith/expr.h"

#include <atomic>
#include <cmath>
#include <mutex>

#include "arith/evaluate.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 39> kOpNames = {
    "constant", "symbol", "var",  "load", "cast", "bitcast", "add",    "sub",   "mul",        "div",
    "mod",      "min",    "max",  "pow",  "eq",   "ne",      "lt",     "le",    "and",        "or",
    "xor",      "shl",    "shr",  "neg",  "abs",  "floor",   "ceil",   "round", "sqrt",       "exp",
    "log",      "erf",    "tanh", "sin",  "cos",  "fma",     "select", "if",    "check_index"};
static_assert(kOpNames.size() == static_cast<size_t>(Op::CheckIndex) + 1);

uint64_t next_serial() {
  static std::atomic<uint64_t> counter = 0;
  return ++counter;
}

/// Every live node, by hash. A node takes itself out when its last reference goes.
struct InternTable {
  struct Entry {
    const ExprNode* node;
    std::weak_ptr<const ExprNode> reference;
  };
  std::mutex mutex;
  std::unordered_multimap<size_t, Entry> entries;

  static InternTable& instance() {
    static auto* table = new InternTable;  // Never destroyed: static expressions may outlive it.
    return *table;
  }

  void release(const ExprNode* node) {
    {
      const std::scoped_lock lock(mutex);
      auto entry = entries.equal_range(node->hash).first;
      while (entry->second.node != node) ++entry;
      entries.erase(entry);
    }
    delete node;  // Outside the lock, since it releases the operands.
  }
};

bool same_node(const ExprNode& a, const ExprNode& b) {
  return a.op == b.op && a.type == b.type && a.args == b.args && a.value == b.value &&
         a.name == b.name && a.buffer == b.buffer && a.serial == b.serial;
}

size_t arity(Op op) {
  if (op == Op::Fma || op == Op::Select || op == Op::If) return 3;
  return op == Op::Cast || op == Op::Bitcast || (op >= Op::Neg && op <= Op::Cos) ? 1 : 2;
}

bool accepts(Op op, DType type) {
  if (op == Op::CheckIndex) return type == DType::I64;
  if (op == Op::Pow || (op >= Op::Floor && op <= Op::Fma)) return is_float(type);
  if (op >= Op::And && op <= Op::Xor) return !is_float(type);
  if (op == Op::Shl || op == Op::Shr) return is_integer(type);
  if ((op >= Op::Add && op <= Op::Mod) || op == Op::Neg || op == Op::Abs)
    return type != DType::Bool;
  return true;
}

void check_operands(Op op, DType type, const std::vector<Expr>& args) {
  if (op <= Op::Load) fail("{} is not an operation", name_of(op));
  if (args.size() != arity(op)) fail("{} takes {} operands", name_of(op), arity(op));
  const bool chooses = op == Op::Select || op == Op::If;
  const DType operand = args.back().type();
  bool valid = accepts(op, operand) && args[0].type() == (chooses ? DType::Bool : operand);
  if (args.size() == 3) valid = valid && args[1].type() == operand;
  if (op == Op::Bitcast) {
    valid = size_of(type) == size_of(operand) && type != DType::Bool && operand != DType::Bool;
  }
  if (!valid)
    fail("cannot apply {} to {}", name_of(op), fmt::join(mapped(args, &Expr::type), ", "));
}

/// The identities that hold for every value, NaN and signed zeros included.
Expr fold_identity(Op op, DType type, const std::vector<Expr>& args) {
  const Expr& a = args[0];
  if ((op == Op::Cast || op == Op::Bitcast) && a.type() == type) return a;
  if (op == Op::Select || op == Op::If) {
    if (const auto condition = a.as_integer()) return args[*condition != 0 ? 1 : 2];
    return args[1] == args[2] ? args[1] : Expr();
  }
  if (args.size() != 2) return {};
  const Expr& b = args[1];
  const auto equals = [](const Expr& x, double number) {
    return x.is(Op::Constant) && x.value().real() == number;
  };
  if ((op == Op::Mul || op == Op::Div) && equals(b, 1)) return a;
  if (op == Op::Mul && equals(a, 1)) return b;
  if (is_float(type)) return {};
  if ((op == Op::Add || op == Op::Sub || op == Op::Or) && equals(b, 0)) return a;
  if ((op == Op::Add || op == Op::Or) && equals(a, 0)) return b;
  if ((op == Op::Mul || op == Op::And) && (equals(a, 0) || equals(b, 0))) return constant(type, 0);
  if (type != DType::Bool) return {};
  if (op == Op::And && (equals(a, 1) || equals(b, 1))) return equals(a, 1) ? b : a;
  if (op == Op::Or && (equals(a, 1) || equals(b, 1))) return boolean(true);
  return {};
}

}  // namespace

std::string_view name_of(Op op) { return kOpNames.at(static_cast<size_t>(op)); }

std::optional<Op> op_named(std::string_view name) {
  const size_t index = index_of(kOpNames, name);
  return index < kOpNames.size() ? std::optional(static_cast<Op>(index)) : std::nullopt;
}

Expr Expr::intern(ExprNode node) {
  const auto mix = [&](uint64_t part) {
    node.hash = (std::rotl(node.hash, 23) ^ part) * 0x9e3779b97f4a7c15;
  };
  mix(static_cast<uint64_t>(node.op) << 8 | static_cast<uint64_t>(node.type));
  mix(node.value.integer() + node.serial + std::hash<Buffer>()(node.buffer));
  if (node.op == Op::Symbol) mix(std::hash<std::string>()(node.name));
  for (const Expr& arg : node.args) {
    mix(arg.node_->hash);
    node.var_bits |= arg.node_->var_bits;
    node.reads_memory = node.reads_memory || arg.node_->reads_memory;
    node.depth = std::max<int>(node.depth, arg.node_->depth + 1);
  }
  constexpr int kMaxDepth = 2000;
  if (node.depth > kMaxDepth) fail("an expression is more than {} levels deep", kMaxDepth);

  InternTable& table = InternTable::instance();
  Expr result;
  const std::scoped_lock lock(table.mutex);
  for (auto [entry, end] = table.entries.equal_range(node.hash); entry != end; ++entry) {
    if (same_node(*entry->second.node, node)) result.node_ = entry->second.reference.lock();
    if (result) return result;
  }
  result.node_.reset(new ExprNode(std::move(node)),
                     [](const ExprNode* dead) { InternTable::instance().release(dead); });
  table.entries.emplace(result.node_->hash, InternTable::Entry{result.node(), result.node_});
  return result;
}

Expr::Expr(Scalar value) : Expr(intern({.type = value.type(), .value = value})) {}

Expr Expr::symbol(std::string name) { return intern({.op = Op::Symbol, .name = std::move(name)}); }

Expr Expr::var(std::string name) {
  const uint64_t serial = next_serial();
  return intern({.op = Op::Var,
                 .name = std::move(name),
                 .serial = serial,
                 .var_bits = uint64_t{1} << serial % 64});
}

Expr Expr::make(Op op, std::vector<Expr> args) {
  const bool compares = op >= Op::Eq && op <= Op::Le;
  const DType type = compares || args.empty() ? DType::Bool : args.back().type();
  return make(op, type, std::move(args));
}

Expr Expr::make(Op op, DType type, std::vector<Expr> args) {
  check_operands(op, type, args);
  if (std::ranges::all_of(args, [](const Expr& arg) { return arg.is(Op::Constant); })) {
    if (const auto value = evaluate(op, type, mapped(args, &Expr::value))) return *value;
  }
  if (Expr folded = fold_identity(op, type, args)) return folded;
  return intern(
      {.op = op, .type = type, .args = std::move(args), .reads_memory = op == Op::CheckIndex});
}

Expr Expr::with_args(std::vector<Expr> args) const {
  if (args == this->args()) return *this;
  return is(Op::Load) ? buffer()(std::move(args)) : make(op(), type(), std::move(args));
}

std::optional<int64_t> Expr::as_integer() const {
  return is(Op::Constant) && !is_float(type()) ? std::optional(value().integer()) : std::nullopt;
}

Buffer::Buffer(std::string name, DType type, Shape shape)
    : data_(std::make_shared<const Data>(std::move(name), type, std::move(shape), next_serial())) {}

Expr Buffer::operator()(std::vector<Expr> indices) const {
  if (indices.size() != rank()) {
    fail("%{} has rank {}, and {} indices were given", name(), rank(), indices.size());
  }
  for (const Expr& index : indices) {
    if (index.type() != DType::I64) fail("an index of %{} is {}, not i64", name(), index.type());
  }
  return Expr::intern({.op = Op::Load,
                       .type = type(),
                       .args = std::move(indices),
                       .buffer = *this,
                       .reads_memory = true});
}

std::strong_ordering compare(const Expr& a, const Expr& b) {
  if (a == b) return std::strong_ordering::equal;
  const auto key = [](const ExprNode& node) {
    return std::tuple(node.op, node.type, node.serial, node.value.integer(),
                      std::string_view(node.name), node.buffer ? node.buffer.serial() : 0);
  };
  if (const auto order = key(*a.node()) <=> key(*b.node()); order != 0) return order;
  return std::lexicographical_compare_three_way(a.args().begin(), a.args().end(), b.args().begin(),
                                                b.args().end(), compare);
}

Expr truncating_div(const Expr& a, const Expr& b) {
  if (!is_signed_integer(a.type())) return a / b;
  const Expr zero = constant(a.type(), 0);
  return a / b + cast(a.type(), ne(a % b, zero) & ne(lt(a, zero), lt(b, zero)));
}

Expr identity_of(Op combiner, DType type) {
  switch (combiner) {
    case Op::Add: return constant(type, 0);
    case Op::Mul: return constant(type, 1);
    case Op::Min: return constant(type, INFINITY);
    case Op::Max: return constant(type, type == DType::Bool ? 0 : -INFINITY);
    default: fail("cannot reduce by {}; use add, mul, min or max", name_of(combiner));
  }
}

std::vector<Axis> make_axes(const Shape& shape, std::string_view prefix) {
  size_t count = 0;
  return mapped(shape, [&](const Expr& extent) {
    return Axis{Expr::var(fmt::format("{}{}", prefix, count++)), extent};
  });
}

Expr product(const Shape& shape) {
  Expr result = 1;
  for (const Expr& extent : shape) result = result * extent;
  return result;
}

Expr flatten_index(const std::vector<Expr>& indices, const Shape& shape) {
  Expr offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + indices[axis];
  return offset;
}

std::vector<Expr> unflatten_index(Expr offset, const Shape& shape) {
  std::vector<Expr> indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? offset : offset % shape[axis];
    offset = offset / shape[axis];
  }
  return indices;
}

std::optional<std::vector<int64_t>> static_shape(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Expr& extent : shape) {
    const auto size = extent.as_integer();
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

}  // namespace weft
