/// Helpers for the unit tests.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <numeric>

#include "base/artifact.h"
#include "weft/compiler.h"

namespace weft {

using Catch::Matchers::ContainsSubstring;

/// For "cpu", or for a GPU profile.
inline driver::Options options_for(std::string_view name) {
  driver::Options options{.verify_each = true};
  if (name == "cpu") return options;
  options.target.kind = DeviceKind::Vulkan;
  options.target.chosen_gpu = std::make_shared<GpuCapabilities>(gpu_profile(name));
  return options;
}

/// Takes the text of a module or of one kernel.
inline void write_artifact_for(std::string_view text, const driver::Options& options,
                               const std::filesystem::path& path) {
  write_file(path, [&](std::ostream& stream) {
    if (text.starts_with("kernel"))
      return driver::compile(loop::parse(text).front(), options, stream);
    driver::compile(graph::parse(text), options, stream);
  });
}

inline Model compile_text(std::string_view text,
                          const driver::Options& options = options_for("cpu")) {
  const MemoryFile file;
  write_artifact_for(text, options, file.path());
  return Model::load(file.path());
}

/// Inputs are small whole numbers, so that every order of summing gives the same bits. `$n` is 3.
inline std::vector<loop::Elements> sample_inputs(const loop::Kernel& kernel) {
  const ExprMap symbols = {{Expr::symbol("n"), 3}};
  int64_t count = 0;
  const auto samples = [&](const Buffer& buffer) {
    loop::Elements elements(substitute(product(buffer.shape()), symbols).value().integer());
    for (Scalar& element : elements)
      element = Scalar::of_integer(buffer.type(), ++count * 17 % 23 - 9);
    return elements;
  };
  return mapped(kernel.inputs, samples);
}

inline std::vector<loop::Elements> interpret_on_samples(const loop::Kernel& kernel) {
  return loop::interpret(kernel, sample_inputs(kernel), {{Expr::symbol("n"), 3}});
}

template <class Element>
std::vector<Element> elements_of(const TensorView& tensor) {
  const auto* first = static_cast<const Element*>(tensor.data);
  return {first, first + byte_size(DType::U8, tensor.shape)};
}

}  // namespace weft
