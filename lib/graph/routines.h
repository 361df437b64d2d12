/// The sequential building blocks: sorting, scattering and compacting. They run on the host.
#pragma once

#include "graph/builder.h"

namespace weft::graph {

/// An expression as IR text, for the body of a routine.
std::string text_of(const Expr& expr);

/// For keys [rows, n, width], the order [rows, n] that sorts each row's keys, compared element by
/// element. The sort is stable, and NaN is the largest value.
Buffer sort_order(Builder& builder, const Buffer& keys, bool descending);

/// The first `count` of that order, for keys [rows, n]. For short lists, since each new entry moves
/// those behind it.
Buffer first_in_order(Builder& builder, const Buffer& keys, int64_t count, bool descending);

/// `data` [rows, width], with each row of `updates` [n, width] written to or combined with the row
/// that `targets` [n] names. Later updates come after earlier ones.
Buffer scatter(Builder& builder, const Buffer& data, const Buffer& targets, const Buffer& updates,
               std::optional<Op> combiner = {});

/// The positions at which `flags` [n] is true. How many there are is a new symbol.
Buffer positions_where(Builder& builder, const Buffer& flags);

}  // namespace weft::graph
