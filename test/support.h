/// Helpers for the unit tests.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "driver/pipeline.h"
#include "graph/text.h"
#include "weft/runtime.h"

namespace weft {

using Catch::Matchers::ContainsSubstring;

inline Model compile_text(std::string_view text, const driver::Options& options = {}) {
  const MemoryFile file;
  write_file(file.path(),
             [&](std::ostream& stream) { driver::compile(graph::parse(text), options, stream); });
  return Model::load(file.path());
}

template <class Element>
std::vector<Element> elements_of(const TensorView& tensor) {
  const auto* first = static_cast<const Element*>(tensor.data);
  return {first, first + byte_size(DType::U8, tensor.shape)};
}

}  // namespace weft
