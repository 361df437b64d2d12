#include "graph/control.h"

#include "arith/simplify.h"
#include "graph/ops.h"

namespace weft::graph {
namespace {

std::string misfit(const Buffer& value, const Buffer& model, std::string_view what) {
  return fmt::format("{} differ: {}{} and {}{}", what, model.type(), model.shape(), value.type(),
                     value.shape());
}

void check_alike(const std::vector<Buffer>& values, const std::vector<Buffer>& models,
                 std::string_view what) {
  if (values.size() != models.size())
    fail("{} differ in number: {} and {}", what, models.size(), values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index].type() != models[index].type() ||
        values[index].rank() != models[index].rank())
      throw Mismatch(misfit(values[index], models[index], what));
  }
}

/// Gives each value the shape of its model, which it must have when the model runs.
std::vector<Buffer> shaped_like(Builder& builder, std::vector<Buffer> values,
                                const std::vector<Buffer>& models, std::string_view what) {
  check_alike(values, models, what);
  for (size_t index = 0; index < values.size(); ++index) {
    const Buffer value = values[index];
    const Buffer& model = models[index];
    for (size_t axis = 0; axis < value.rank(); ++axis)
      builder.assume(eq(value.shape()[axis], model.shape()[axis]), misfit(value, model, what));
    if (value.shape() != model.shape()) values[index] = builder.map(model.shape(), value);
  }
  return values;
}

/// Whether only the function itself comes to know an extent.
bool is_measured_in(const Function& function, const Expr& extent) {
  return std::ranges::any_of(function.body, [&](const Binding& binding) {
    const Call* measure = binding.call(Call::Kind::Measure);
    return measure != nullptr && uses(extent, Expr::symbol(measure->callee));
  });
}

std::string define(Builder& builder, Function function, const std::vector<Buffer>& params) {
  for (const Result& result : function.results) {
    if (is_measured_in(function, product(result.tensor.shape())))
      fail("a loop gives a result whose shape depends on data, which is not supported");
  }
  function.params = mapped(params, [](const Buffer& param) { return Value{param}; });
  return builder.define(std::move(function));
}

Function take_branch(Builder& builder, const Branch& branch) {
  const Builder::Mark start = builder.mark();
  const std::vector<Buffer> results = branch();
  return builder.take_function(start, results);
}

/// The results of both must be alike.
std::vector<Buffer> call_either(Builder& builder, const Buffer& chooses, const Function& first,
                                const Function& second) {
  std::vector<Buffer> args = mapped(first.params, &Value::tensor);
  for (const Value& param : second.params) append_unique(args, param.tensor);
  return builder.call({Call::Kind::If, define(builder, first, args), concatenated({chooses}, args),
                       define(builder, second, args)},
                      mapped(first.results, &Result::tensor));
}

/// Runs the branches once for the extents of their results alone.
std::vector<Buffer> extents_of_either(Builder& builder, const Buffer& chooses, const Branch& then,
                                      const Branch& otherwise) {
  const auto extents_of = [&](const Branch& branch) {
    return take_branch(builder, [&] {
      return mapped(branch(), [&](const Buffer& result) {
        return builder.from_elements(DType::I64, {result.rank()}, result.shape());
      });
    });
  };
  const Function first = extents_of(then);
  return call_either(builder, chooses, first, extents_of(otherwise));
}

Buffer placeholder(const Buffer& like) { return {like.name(), like.type(), like.shape()}; }

std::optional<std::vector<Buffer>> unrolled(Builder& builder, int64_t count,
                                            std::vector<Buffer> carried, const LoopBody& body) {
  std::vector<std::vector<Buffer>> scanned;
  for (int64_t step = 0; step < count; ++step) {
    const Iteration iteration = body(step, carried);
    carried = iteration.carried;
    scanned.resize(iteration.scanned.size());
    for (size_t index = 0; index < scanned.size(); ++index)
      scanned[index].push_back(iteration.scanned[index]);
    if (iteration.goes_on == boolean(false)) break;
    if (iteration.goes_on != boolean(true)) return std::nullopt;
  }
  return concatenated(carried, mapped(scanned, [&](const std::vector<Buffer>& parts) {
                        return stack(builder, parts, 0);
                      }));
}

}  // namespace

std::vector<Buffer> branch(Builder& builder, const Expr& condition, const Branch& then,
                           const Branch& otherwise) {
  if (condition.as_integer()) return condition == boolean(true) ? then() : otherwise();
  const Buffer chooses = filled(builder, {}, condition);
  const Function first = take_branch(builder, then);
  const Function second = take_branch(builder, otherwise);
  std::vector<Buffer> models = mapped(first.results, &Result::tensor);
  const std::vector<Buffer> others = mapped(second.results, &Result::tensor);
  check_alike(others, models, "the branches' results");
  if (std::ranges::equal(models, others, {}, &Buffer::shape, &Buffer::shape))
    return call_either(builder, chooses, first, second);

  std::vector<Buffer> extents;
  for (size_t index = 0; index < models.size(); ++index) {
    Shape shape = models[index].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr& other = others[index].shape()[axis];
      const bool is_hidden = is_measured_in(first, shape[axis]) || is_measured_in(second, other);
      if (is_hidden && extents.empty())
        extents = extents_of_either(builder, chooses, then, otherwise);
      shape[axis] = builder.measure(is_hidden ? extents[index]({axis})
                                              : select(condition, shape[axis], other));
    }
    models[index] = {models[index].name(), models[index].type(), shape};
  }
  const auto shaped = [&](const Branch& branch) {
    return take_branch(
        builder, [&] { return shaped_like(builder, branch(), models, "the branches' results"); });
  };
  const Function shaped_first = shaped(then);
  return call_either(builder, chooses, shaped_first, shaped(otherwise));
}

std::vector<Buffer> repeat(Builder& builder, const Expr& count, const Expr& starts,
                           const std::vector<Buffer>& carried, const LoopBody& body,
                           int64_t most_unrolled) {
  if (const int64_t steps = count.as_integer().value_or(0);
      steps > 0 && steps <= most_unrolled && starts == boolean(true)) {
    if (auto results = unrolled(builder, steps, carried, body)) return *results;
  }
  std::vector<Buffer> args =
      concatenated({filled(builder, {}, starts & lt(0, count)), filled(builder, {}, 0)}, carried);
  std::vector<Buffer> params = mapped(args, placeholder);
  const Expr step = params[1]({});

  // What is scanned needs the count as an extent, and that must be measured outside the body.
  Expr length = count.reads_memory() ? Expr() : simplify(max(count, 0));
  Builder::Mark start = builder.mark();
  Iteration iteration = body(step, {params.begin() + 2, params.end()});
  if (!iteration.scanned.empty() && !length) {
    builder.take_function(start, {});
    length = builder.measure(max(count, 0));
    start = builder.mark();
    iteration = body(step, {params.begin() + 2, params.end()});
  }
  std::vector<Buffer> results = concatenated(
      {filled(builder, {}, iteration.goes_on & lt(step + 1, count)), filled(builder, {}, step + 1)},
      shaped_like(builder, iteration.carried, carried, "a loop's values before and after a step"));
  for (const Buffer& part : iteration.scanned) {
    builder.assume(le(length, kMaxExtent), "a loop with scan outputs needs a limit on its steps");
    const Buffer& all =
        params.emplace_back(part.name(), part.type(), concatenated({length}, part.shape()));
    results.push_back(builder.map(all.shape(), [&](const Indices& i) {
      return select(eq(i[0], step), part({i.begin() + 1, i.end()}), all(i));
    }));
  }
  const Function function = builder.take_function(start, results);
  while (args.size() < params.size())
    args.push_back(
        filled(builder, params[args.size()].shape(), constant(params[args.size()].type(), 0)));
  for (const Value& read : function.params) {
    if (contains(params, read.tensor)) continue;
    params.push_back(read.tensor);
    args.push_back(read.tensor);
  }
  results = builder.call({Call::Kind::While, define(builder, function, params), args}, results);

  if (!iteration.scanned.empty() && (starts & iteration.goes_on) != boolean(true)) {
    const Expr taken = builder.measure(results[1]({}));
    for (size_t index = carried.size() + 2; index < results.size(); ++index)
      results[index] = slice(builder, results[index], 0, 0, taken);
  }
  return {results.begin() + 2, results.end()};
}

}  // namespace weft::graph
