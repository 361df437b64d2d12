#include "graph/control.h"

#include "arith/simplify.h"
#include "graph/ops.h"

namespace weft::graph {
namespace {

/// Gives each value the shape of its model, which it must have when the model runs.
std::vector<Buffer> shaped_like(Builder& builder, std::vector<Buffer> values,
                                const std::vector<Buffer>& models, std::string_view what) {
  if (values.size() != models.size())
    fail("{} differ in number: {} and {}", what, models.size(), values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    const Buffer value = values[index];
    const Buffer& model = models[index];
    const std::string misfit = fmt::format("{} differ: {}{} and {}{}", what, model.type(),
                                           model.shape(), value.type(), value.shape());
    if (value.type() != model.type() || value.rank() != model.rank()) throw Mismatch(misfit);
    for (size_t axis = 0; axis < value.rank(); ++axis)
      builder.assume(eq(value.shape()[axis], model.shape()[axis]), misfit);
    if (value.shape() != model.shape()) values[index] = builder.map(model.shape(), value);
  }
  return values;
}

/// Refuses results whose shape only the function itself comes to know.
void check_shapes_escape(const Function& function) {
  for (const Binding& binding : function.body) {
    const Call* measure = binding.call(Call::Kind::Measure);
    for (const Result& result : function.results) {
      if (measure != nullptr &&
          uses(product(result.tensor.shape()), Expr::symbol(measure->callee))) {
        fail("a branch or loop gives a result whose shape depends on data, which is not supported");
      }
    }
  }
}

std::string define(Builder& builder, Function function, const std::vector<Buffer>& params) {
  check_shapes_escape(function);
  function.params = mapped(params, [](const Buffer& param) { return Value{param}; });
  return builder.define(std::move(function));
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
  const Builder::Mark start = builder.mark();
  const std::vector<Buffer> results = then();
  const Function first = builder.take_function(start, results);
  const Function second = builder.take_function(
      start, shaped_like(builder, otherwise(), results, "the branches' results"));
  std::vector<Buffer> args = mapped(first.params, &Value::tensor);
  for (const Value& param : second.params) append_unique(args, param.tensor);
  return builder.call({Call::Kind::If, define(builder, first, args), concatenated({chooses}, args),
                       define(builder, second, args)},
                      results);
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
