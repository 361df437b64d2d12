#include "runtime/vulkan/api.h"
#include "support.h"

namespace weft {
namespace {

TEST_CASE("an artifact that needs more than the device has is refused at load") {
  GpuCapabilities roomy = gpu_profile("vulkan-desktop");
  roomy.raise("maxComputeSharedMemorySize", 1 << 20);
  driver::Options options = options_for("native");
  options.target.chosen_gpu = std::make_shared<GpuCapabilities>(roomy);
  const MemoryFile file;
  write_artifact_for(R"(kernel @k(%at: i64[]) -> (%y: f32[]) {
    allocate %t: f32[200000] shared
    %t[%at[]] = 1.0
    %y[] = %t[%at[]] })",
                     options, file.path());
  CHECK_THROWS_WITH(Model::load(file.path()),
                    ContainsSubstring("lacks maxComputeSharedMemorySize of 800000"));
}

TEST_CASE("exhausted memory is an error, and the session works afterwards") {
  Session session(compile_text(R"(func @main(%x: f32[$n]) {
    %t: f32[$n, $n] = reduce add [i, j] over [k < 2] %x[i] + %x[j]
    %y: f32[$n] = reduce add [j] over [k < $n] %t[k, j] + %t[j, k]
    return %y })",
                               options_for("native")));
  const std::vector<float> x(40000, 1);
  int64_t count = std::ssize(x);
  const TensorView input{DType::F32, {&count, 1}, x.data()};
  if (vulkan_devices().front().capabilities.at("maxMemoryAllocationSize") < count * count * 4) {
    CHECK_THROWS_WITH(session.run({&input, 1}), ContainsSubstring("out of memory"));
  }
  count = 50000;
  CHECK_THROWS_WITH(session.run({&input, 1}), ContainsSubstring("32-bit indices"));
  count = 2;
  CHECK(elements_of<float>(session.run({&input, 1})[0]) == std::vector<float>{16, 16});
}

TEST_CASE("a lost device is reported by name") {
  CHECK_THROWS_WITH(vulkan::check(VK_ERROR_DEVICE_LOST, "run"),
                    ContainsSubstring("device was lost"));
}

}  // namespace
}  // namespace weft
