#include "graph/routines.h"

#include "arith/simplify.h"
#include "graph/ops.h"

namespace weft::graph {

std::string text_of(const Expr& expr) { return "(" + Printer().expr(simplify(expr)) + ")"; }

Buffer sort_order(Builder& builder, const Buffer& keys, bool descending) {
  const Shape& shape = keys.shape();
  // A merge sort from the bottom up: each pass joins runs of twice the length.
  const std::string body =
      fmt::format(R"(
    for r < {rows} parallel {{
      allocate %from: i64[{n}] local
      allocate %left: i64[] local
      allocate %right: i64[] local
      allocate %takes_right: bool[] local
      for o < {n} {{ %order[r, o] = o }}
      for pass < 31 {{ if shl(1, pass) < {n} {{
        for o < {n} {{ %from[o] = %order[r, o] }}
        for run < shr({n} - 1, pass + 1) + 1 {{
          %left[] = shl(run, pass + 1)
          %right[] = shl(run * 2 + 1, pass)
          for o < min(shl(2, pass), {n} - shl(run, pass + 1)) {{
            %takes_right[] = shl(run * 2 + 1, pass) <= %left[]
            if %left[] < shl(run * 2 + 1, pass) & %right[] < min(shl(run + 1, pass + 1), {n}) {{
              for c < {width} {{
                %takes_right[] = let {first} = %keys[r, %from[%left[]], {width} - 1 - c] in
                                 let {second} = %keys[r, %from[%right[]], {width} - 1 - c] in
                                 select(a == b | a != a & b != b, %takes_right[], b < a | a != a)
              }}
            }}
            %order[r, shl(run, pass + 1) + o] = %from[select(%takes_right[], %right[], %left[])]
            %left[] = %left[] + 1 - i64(%takes_right[])
            %right[] = %right[] + i64(%takes_right[])
          }}
        }}
      }} }}
    }})",
                  fmt::arg("rows", text_of(shape[0])), fmt::arg("n", text_of(shape[1])),
                  fmt::arg("width", text_of(shape[2])), fmt::arg("first", descending ? 'b' : 'a'),
                  fmt::arg("second", descending ? 'a' : 'b'));
  return builder
      .routine("sort", {{"keys", convert(builder, keys, arithmetic_type(keys.type()))}},
               {{"order", DType::I64, {shape[0], shape[1]}}}, body)
      .front();
}

Buffer first_in_order(Builder& builder, const Buffer& keys, int64_t count, bool descending) {
  const Shape& shape = keys.shape();
  const auto goes_before = [&](std::string_view key, std::string_view place) {
    return fmt::format("let {} = %keys[r, {}] in let {} = %best[{}] in b < a | a != a & b == b",
                       descending ? 'a' : 'b', key, descending ? 'b' : 'a', place);
  };
  const auto insert = [&](std::string_view key, std::string_view last) {
    return fmt::format(R"(
    %place[] = {1}
    for step < {1} {{
      if {2} {{
        %best[%place[]] = %best[%place[] - 1]
        %order[r, %place[]] = %order[r, %place[] - 1]
        %place[] = %place[] - 1
      }}
    }}
    %best[%place[]] = %keys[r, {0}]
    %order[r, %place[]] = {0})",
                       key, last, goes_before(key, "%place[] - 1"));
  };
  // One comparison turns most keys away.
  const std::string later = fmt::format("i + {}", count);
  const std::string last = fmt::to_string(count - 1);
  const std::string body = fmt::format(
      R"(
    for r < {rows} parallel {{
      allocate %best: {type}[{count}] local
      allocate %place: i64[] local
      for i < {count} {{ {fill} }}
      for i < {n} - {count} {{
        if (let {key} = %keys[r, i + {count}] in let {held} = %best[{count} - 1] in a <= b) ^ true {{
          if {beats_last} {{ {replace} }}
        }}
      }}
    }})",
      fmt::arg("rows", text_of(shape[0])), fmt::arg("n", text_of(shape[1])),
      fmt::arg("count", count), fmt::arg("type", arithmetic_type(keys.type())),
      fmt::arg("key", descending ? 'a' : 'b'), fmt::arg("held", descending ? 'b' : 'a'),
      fmt::arg("fill", insert("i", "i")), fmt::arg("beats_last", goes_before(later, last)),
      fmt::arg("replace", insert(later, last)));
  return builder
      .routine("select", {{"keys", convert(builder, keys, arithmetic_type(keys.type()))}},
               {{"order", DType::I64, {shape[0], count}}}, body)
      .front();
}

Buffer scatter(Builder& builder, const Buffer& data, const Buffer& targets, const Buffer& updates,
               std::optional<Op> combiner) {
  if (data.type() != updates.type())
    fail("the data is {}, and the updates are {}", data.type(), updates.type());
  std::string value = "%updates[u, c]";
  if (combiner) {
    const Op op = data.type() != DType::Bool                   ? *combiner
                  : combiner == Op::Add || combiner == Op::Max ? Op::Or
                                                               : Op::And;
    value = fmt::format("{0}({1}({2}(%y[%targets[u], c]), {2}({3})))", data.type(), name_of(op),
                        arithmetic_type(data.type()), value);
  }
  const std::string body = fmt::format(R"(
    for r < {0} {{ for c < {1} {{ %y[r, c] = %data[r, c] }} }}
    for u < {2} {{ for c < {1} {{ %y[%targets[u], c] = {3} }} }})",
                                       text_of(data.shape()[0]), text_of(data.shape()[1]),
                                       text_of(targets.shape()[0]), value);
  return builder
      .routine("scatter", {{"data", data}, {"targets", targets}, {"updates", updates}},
               {{"y", data.type(), data.shape()}}, body)
      .front();
}

Buffer positions_where(Builder& builder, const Buffer& flags) {
  const std::string body = fmt::format(R"(
    %count[] = 0
    for i < {} {{
      %positions[i] = 0
      if %flags[i] {{ %positions[%count[]] = i  %count[] = %count[] + 1 }}
    }})",
                                       text_of(flags.shape()[0]));
  const auto found =
      builder.routine("compact", {{"flags", flags}},
                      {{"positions", DType::I64, flags.shape()}, {"count", DType::I64, {}}}, body);
  return builder.map({builder.measure(found[1]({}))}, found[0]);
}

}  // namespace weft::graph
