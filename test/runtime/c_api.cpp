#include "support.h"
#include "weft/weft.h"

namespace weft {
namespace {

constexpr std::string_view kTwice = R"(
  func @main(%x: f32[$n, 2]) {
    %y: f32[$n, 2] = map [i, j] %x[i, j] * 2.0
    return %y as "y", %y as "again", %x as "same"
  })";

DLTensor tensor_of(std::vector<float>& elements, std::array<int64_t, 2>& shape) {
  return {elements.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
}

TEST_CASE("the C API writes to the caller's outputs, or lends its own") {
  const MemoryFile file;
  write_artifact_for(kTwice, options_for(GENERATE("cpu", "native")), file.path());
  WeftModel* model = nullptr;
  WeftSession* session = nullptr;
  REQUIRE(weft_model_load(file.path().c_str(), &model) == 0);
  REQUIRE(weft_session_create(model, 1, &session) == 0);
  size_t count = 0;
  const WeftTensorInfo& again = weft_model_outputs(model, &count)[1];
  CHECK((count == 3 && again.name == std::string("again") && again.shape[0] == -1 &&
         again.shape[1] == 2));
  weft_model_free(model);

  std::array<int64_t, 2> shape = {2, 2};
  std::vector<float> x = {1, 2, 3, 4};
  const std::vector<float> twice = {2, 4, 6, 8};
  DLTensor input = tensor_of(x, shape);
  for (int lent = 0; lent < 3; ++lent) {
    std::vector own(3, std::vector<float>(4));
    std::array outputs = {tensor_of(own[0], shape), tensor_of(own[1], shape),
                          tensor_of(own[2], shape)};
    outputs[lent] = {};
    REQUIRE(weft_session_run(session, &input, 1, outputs.data(), 3) == 0);
    REQUIRE((outputs[lent].ndim == 2 && outputs[lent].shape[0] == 2));
    std::copy_n(static_cast<const float*>(outputs[lent].data), 4, own[lent].begin());
    CHECK(own == std::vector{twice, twice, x});
  }

  std::array<DLTensor, 3> outputs{};
  for (const int64_t rows : {1, 100'000}) {
    std::array<int64_t, 2> growing = {rows, 2};
    std::vector<float> ones(rows * 2, 1);
    const DLTensor larger = tensor_of(ones, growing);
    REQUIRE(weft_session_run(session, &larger, 1, outputs.data(), 3) == 0);
    CHECK(static_cast<const float*>(outputs[0].data)[outputs[0].shape[0] * 2 - 1] == 2);
  }
  const auto refusal = [&](size_t output_count = 3) {
    CHECK(weft_session_run(session, &input, 1, outputs.data(), output_count) == -1);
    return std::string(weft_last_error());
  };
  CHECK_THAT(refusal(0), ContainsSubstring("gives 3 outputs"));
  outputs[0] = input;
  CHECK_THAT(refusal(), ContainsSubstring("overlaps"));
  std::array<int64_t, 2> shorter = {1, 2};
  std::vector<float> room = {-1, -1, -1, -1};
  outputs[0] = tensor_of(room, shorter);
  CHECK_THAT(refusal(), ContainsSubstring("output 'y' is f32[2, 2], and its memory is f32[1, 2]"));
  CHECK(room == std::vector<float>(4, -1));
  std::array<int64_t, 2> by_columns = {1, 2};
  input.strides = by_columns.data();
  CHECK_THAT(refusal(), ContainsSubstring("row-major"));
  weft_session_free(session);
}

TEST_CASE("an output whose extent is measured is checked before the caller's memory is written") {
  Session session(compile_text(R"(
    func @main(%count: i64[]) {
      %measured: i64[] = measure @n(%count)
      %y: i64[$n] = map [i] i
      return %y
    })"));
  const std::array<int64_t, 1> shape = {3};
  std::vector<int64_t> room(8, -1);
  const OutputMemory output{DType::I64, shape, room.data()};
  int64_t count = 8;
  const TensorView input{DType::I64, {}, &count};
  CHECK_THROWS_WITH(session.run({&input, 1}, {&output, 1}),
                    ContainsSubstring("its memory is i64[3]"));
  count = 3;
  session.run({&input, 1}, {&output, 1});
  CHECK(room == std::vector<int64_t>{0, 1, 2, -1, -1, -1, -1, -1});
}

}  // namespace
}  // namespace weft
