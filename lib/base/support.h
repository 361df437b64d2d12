/// Errors, formatting and integer helpers that every layer uses.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weft/dtype.h"
#include "weft/error.h"

namespace weft {

inline std::string_view format_as(DType type) { return name_of(type); }

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `body`, putting `context` before the message of any Error that it throws.
template <class Body>
decltype(auto) in_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

/// The longest axis that a model's symbols may stand for.
constexpr int64_t kMaxExtent = INT32_MAX;

/// Rounds towards minus infinity. Never traps: dividing by zero gives zero.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// The size of a dense tensor. Refuses negative extents and sizes that overflow.
int64_t byte_size(DType type, std::span<const int64_t> shape);

/// Whether `name` is `glob` itself, or fits it as a shell pattern.
inline bool matches(const std::string& glob, const std::string& name) {
  return name == glob || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

/// The position of `item`, or the size of `range` if it is absent.
template <class Range, class Item>
size_t index_of(const Range& range, const Item& item) {
  return std::find(std::begin(range), std::end(range), item) - std::begin(range);
}

template <class Item>
void append_unique(std::vector<Item>& items, const Item& item) {
  if (!contains(items, item)) items.push_back(item);
}

template <class Item>
std::vector<Item> concatenated(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class Range, class Function>
auto mapped(const Range& range, const Function& function) {
  std::vector<std::decay_t<std::invoke_result_t<Function, decltype(*std::begin(range))>>> result;
  result.reserve(std::size(range));
  for (const auto& item : range) result.push_back(std::invoke(function, item));
  return result;
}

/// Makes one visitor for std::visit from several lambdas.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

}  // namespace weft
