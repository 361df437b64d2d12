#include <cstring>
#include <future>
#include <random>

#include "support.h"

namespace weft {
namespace {

using artifact::ScalarStorage;

/// Writes each scalar argument to an output of its type.
std::string echo_kernel(const std::vector<DType>& types) {
  std::vector<std::string> parameters;
  std::string body = "%i32[0] = i32(0) %f32[0] = 0.0 %i64[0] = 0";
  for (const DType type : types) {
    body += fmt::format(" %{0}[{1}] = %s{1}[]", type, parameters.size());
    parameters.push_back(fmt::format("%s{}: {}[]", parameters.size(), type));
  }
  return fmt::format(
      "kernel @echo({0}) -> (%i32: i32[{1}], %f32: f32[{1}], %i64: i64[{1}]) {{ {2} }}",
      fmt::join(parameters, ", "), types.size() + 1, body);
}

TEST_CASE("any number of scalars arrives bit for bit") {
  const std::vector kinds = {DType::I32, DType::F32, DType::I64};
  const auto mixed = [&](size_t count) {
    std::vector<DType> types;
    while (types.size() < count) types.push_back(kinds[types.size() % 3]);
    return types;
  };
  const auto [types, bytes, storage] =
      GENERATE_COPY(table<std::vector<DType>, uint32_t, ScalarStorage>(
          {{{}, 0, ScalarStorage::PushConstants},
           {mixed(24), 128, ScalarStorage::PushConstants},
           {mixed(26), 144, ScalarStorage::UniformBuffer},  // 136 bytes, in whole vectors.
           {std::vector(2047, DType::I64), 16384, ScalarStorage::UniformBuffer},
           {std::vector(2049, DType::I64), 16400, ScalarStorage::StorageBuffer}}));
  const MemoryFile file;
  write_artifact_for(echo_kernel(types), options_for("vulkan-baseline"), file.path());
  const artifact::Reader reader(Bytes::map_file(file.path()));
  CHECK(reader.header().kernels()->Get(0)->layout()->scalar_bytes() == bytes);
  CHECK(reader.header().kernels()->Get(0)->layout()->scalar_storage() == storage);

  Session session(Model::load(file.path()));
  std::mt19937_64 random(types.size());
  for (int run = 0; run < 2; ++run) {
    const std::vector<uint64_t> bits = mapped(types, [&](DType) -> uint64_t { return random(); });
    std::vector<TensorView> inputs;
    inputs.reserve(types.size());
    for (const DType type : types) inputs.push_back({type, {}, &bits[inputs.size()]});
    const auto outputs = session.run(inputs);
    size_t exact = 0;
    for (size_t index = 0; index < types.size(); ++index) {
      const auto* output = static_cast<const char*>(outputs[index_of(kinds, types[index])].data);
      exact += std::memcmp(output + index * size_of(types[index]), &bits[index],
                           size_of(types[index])) == 0
                   ? 1
                   : 0;
    }
    CHECK(exact == types.size());
  }
}

TEST_CASE("each launch and each thread has its own scalars") {
  // Two launches of one kernel in one submission, each with more scalars than can be pushed.
  const size_t count = GENERATE(2, 70);
  std::vector<std::string> parameters;
  std::array<std::string, 2> sums = {"i32(0)", "i32(0)"};
  while (parameters.size() < 2 * count) {
    sums[parameters.size() / count] += fmt::format(" + %s{}[]", parameters.size());
    parameters.push_back(fmt::format("%s{}: i32[]", parameters.size()));
  }
  const Model model = compile_text(
      fmt::format("func @main({}) {{ %a: i32[] = map [] {} %b: i32[] = map [] {} return %a, %b }}",
                  fmt::join(parameters, ", "), sums[0], sums[1]),
      options_for(GENERATE("native", "vulkan-baseline")));
  const auto is_right = [&](int32_t thread) {
    Session session(model, {.threads = 1});
    bool right = true;
    for (int32_t run = 0; run < 5; ++run) {
      const std::array<int32_t, 2> values = {thread * 100 + run, -thread - run};
      std::vector<TensorView> inputs(count, {DType::I32, {}, values.data()});
      inputs.resize(2 * count, {DType::I32, {}, &values[1]});
      const auto outputs = session.run(inputs);
      for (const size_t side : {0, 1})
        right = right && elements_of<int32_t>(outputs[side])[0] ==
                             values[side] * static_cast<int32_t>(count);
    }
    return right;
  };
  std::vector<std::future<bool>> threads(8);
  for (int32_t thread = 0; thread < 8; ++thread)
    threads[thread] = std::async(std::launch::async, is_right, thread);
  for (std::future<bool>& thread : threads) CHECK(thread.get());
}

}  // namespace
}  // namespace weft
