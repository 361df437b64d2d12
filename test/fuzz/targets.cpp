/// libFuzzer's entry point for all that Weft parses. `--target=NAME` chooses the reader. Any input
/// must be taken, or refused with a weft::Error.
#include <xxhash.h>

#include <cstring>

#include "base/artifact.h"
#include "cli/numpy.h"
#include "graph/text.h"
#include "loop/text.h"
#include "onnx/import.h"
#include "runtime/signature.h"
#include "schedule/trace.h"

namespace weft {
namespace {

/// For the readers that want a path.
std::filesystem::path as_file(std::string_view bytes) {
  static const MemoryFile file;
  write_file(file.path(), bytes);
  return file.path();
}

/// What has been taken must print as text that is taken too.
template <class Parse>
void expect_taken(const std::string& text, const Parse& parse) {
  try {
    parse(text);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("levels deep") != std::string_view::npos) return;
    throw std::logic_error(fmt::format("{}, in:\n{}", error.what(), text));
  }
}

void print_and_parse(const graph::Module& module) {
  const std::string text = graph::print(module);
  if (text.find("constant stored(") != std::string::npos) return;
  expect_taken(text, [](const std::string& printed) { graph::parse(printed); });
}

void read_graph(std::string_view text) { print_and_parse(graph::parse(text)); }

void read_loops(std::string_view text) {
  for (const loop::Kernel& kernel : loop::parse(text))
    expect_taken(loop::print(kernel), [](const std::string& printed) { loop::parse(printed); });
}

void read_trace(std::string_view text) {
  static const loop::Kernel product = loop::parse(R"(
    kernel @product(%a: f32[$n, 24], %b: f32[24, 20]) -> (%y: f32[$n, 20]) {
      allocate %t: f32[$n, 20] local
      for i < $n { for j < 20 { for k < 24 reduces {
        block %t at [i, j, k] = contract [m, n] over [r < 24] tile [4, 8, 1] %a[m, r] * %b[r, n]
      } } }
      for p < $n { for q < 20 { block %y at [p, q] = map [m, n] max(%t[m, n], 0.0) } }
    })")
                                          .front();
  for (const auto& [name, rule] : schedule::parse_traces(text)) {
    loop::Kernel kernel = product;
    schedule::Schedule schedule(kernel);
    rule(schedule);
    schedule::print_trace(schedule);
  }
}

/// The checksum is mended first, or no change would get past it.
void read_header(std::string_view bytes) {
  std::string file(bytes);
  if (artifact::Preamble preamble{}; file.size() >= sizeof preamble) {
    std::memcpy(&preamble, file.data(), sizeof preamble);
    const std::string_view header = bytes.substr(sizeof preamble, preamble.header_size);
    preamble.header_checksum = XXH3_64bits(header.data(), header.size());
    std::memcpy(file.data(), &preamble, sizeof preamble);
  }
  const artifact::Reader reader{Bytes(std::move(file))};
  const artifact::Header& header = reader.header();
  const artifact::Function& main = *header.main();
  read_signature(header, main, *main.outputs());
  read_replaceable_weights(header);
  artifact::launches_of(main);
  const auto shapes =
      mapped(read_signature(header, main, *main.inputs()), [](const TensorInfo& input) {
        describe(input);
        return std::vector<int64_t>(input.shape.size(), 3);
      });
  const std::vector<std::span<const int64_t>> views(shapes.begin(), shapes.end());
  std::vector<int64_t> registers;
  artifact::run_shape_program(main, {.inputs = views}, {}, registers);
  reader.section(*header.cpu_code());
}

void read_arrays(std::string_view bytes) {
  const cli::Arrays arrays = bytes.starts_with("PK")
                                 ? cli::read_npz(as_file(bytes))
                                 : cli::Arrays{{"", cli::read_npy(as_file(bytes))}};
  for (const auto& [name, array] : arrays) relative_error(array, array);
}

void read_model(std::string_view bytes) {
  print_and_parse(onnx_import::import_model(as_file(bytes)).module);
}

void (*chosen)(std::string_view) = nullptr;

}  // namespace
}  // namespace weft

// NOLINTNEXTLINE(readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace weft;
  for (const auto& [name, reader] : {std::pair("graph", read_graph),
                                     {"loops", read_loops},
                                     {"trace", read_trace},
                                     {"artifact", read_header},
                                     {"arrays", read_arrays},
                                     {"onnx", read_model}}) {
    if (contains(std::span(*argv, *argc), fmt::format("--target={}", name))) chosen = reader;
  }
  if (chosen != nullptr) return 0;
  fmt::println(stderr, "give --target=graph, loops, trace, artifact, arrays or onnx");
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    weft::chosen({reinterpret_cast<const char*>(data), size});
  } catch (const weft::Error&) {
    return 0;
  }
  return 0;
}
