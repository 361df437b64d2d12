#include "support.h"

namespace weft {
namespace {

TEST_CASE("virtual devices join field by field, and defaults only fill blanks") {
  const auto device = graph::parse_device;
  CHECK(device("vulkan").joined(device("any:1<host_visible>")) == device("vulkan:1<host_visible>"));
  CHECK_FALSE(device("vulkan:0").joined(device("vulkan:1")));
  CHECK_FALSE(device("vulkan").joined(device("cpu")));
  CHECK_FALSE(device(R"(any<"a">)").joined(device(R"(any<"b">)")));
  CHECK_FALSE(device("any<device_local>").joined(device("any<host_visible>")));
  CHECK(device("any:2").with_defaults(device("vulkan:1<host_visible>")) ==
        device("vulkan:2<host_visible>"));
  CHECK(device("vulkan").with_defaults(device(R"(cpu<"x86-64">)")) == device("vulkan:0"));
}

TEST_CASE("a pin at the end of 100,000 nodes reaches their start") {
  const std::vector<Axis> axes = make_axes({1000});
  graph::Function main{"main", {{Buffer("x", DType::F32, {1000})}}};
  Buffer last = main.params[0].tensor;
  for (int node = 0; node < 100000; ++node) {
    const Expr value = -last(vars_of(axes));
    last = Buffer("v", DType::F32, {1000});
    main.body.push_back({{{last}}, Formula{.axes = axes, .value = value}});
  }
  main.body.back().results[0].virtual_device = VirtualDevice::vulkan(2);
  main.results = {{last}};
  graph::Module module{{main}};
  graph::plan_devices(module, Target::cpu("native"), [](const std::string&) {});
  CHECK(module.main().params[0].virtual_device == VirtualDevice::vulkan(2));
  CHECK(module.main().body.size() == 100000);
}

TEST_CASE("calls, branches and loops run on every device") {
  // Doubles x until its sum reaches the limit, and then negates it or not.
  Session session(compile_text(R"(
    func @twice(%x: f32[$n]) { %two: f32[1] = constant [2.0] %y: f32[$n] = map [i] %x[i] * %two[0] return %y }
    func @body(%go: bool[], %x: f32[$n], %limit: f32[]) {
      %y: f32[$n] = call @twice(%x)
      %sum: f32[] = reduce add [] over [k < $n] %y[k]
      %again: bool[] = map [] %sum[] < %limit[]
      return %again, %y
    }
    func @negate(%x: f32[$n]) { %y: f32[$n] = map [i] neg(%x[i]) return %y }
    func @keep(%x: f32[$n]) { return %x }
    func @main(%x: f32[$n], %limit: f32[], %negates: bool[]) {
      %go: bool[] = map [] 0.0 < %limit[]
      %done: bool[], %grown: f32[$n] = while @body(%go, %x, %limit)
      %y: f32[$n] = if @negate else @keep(%negates, %grown)
      return %y
    })",
                               options_for(GENERATE("cpu", "native", "vulkan-baseline"))));
  const auto run = [&](const std::vector<float>& x, float limit, bool negates) {
    const int64_t count = std::ssize(x);
    const std::array<TensorView, 3> inputs = {{{DType::F32, {&count, 1}, x.data()},
                                               {DType::F32, {}, &limit},
                                               {DType::Bool, {}, &negates}}};
    return elements_of<float>(session.run(inputs)[0]);
  };
  CHECK(run({1, 2}, 20, false) == std::vector<float>{8, 16});
  CHECK(run({1, 2, 3}, 20, true) == std::vector<float>{-4, -8, -12});
  CHECK(run({5}, 0, true) == std::vector<float>{-5});
}

TEST_CASE("tensors stay on the device where the signature places them") {
  const bool visible = GENERATE(false, true);
  const Model model =
      compile_text(fmt::format(R"(func @main(%x: f32[3] on vulkan<{0}>, %y: f32[3] on cpu) {{
    %z: f32[3] on vulkan = map [i] %x[2 - i] + %y[i]
    return %z on vulkan<{0}> }})",
                               visible ? "host_visible" : "device_local"));
  CHECK(model.inputs()[0].device == "vulkan:0");
  CHECK(model.inputs()[1].device == "cpu");
  const std::vector<int64_t> shape = {3};
  std::vector<float> values = {1, 2, 3};
  const std::vector<float> y = {10, 0, 0};
  const DeviceMemory x = model.allocate(model.inputs()[0], 12);
  x.write(values.data(), 12);
  CHECK((x.mapped() != nullptr) == visible);

  Session session(model, {.outputs_on_device = true});
  std::array<TensorView, 2> inputs = {
      {{DType::F32, shape, nullptr, &x}, {DType::F32, shape, y.data()}}};
  for (int run = 0; run < 3; ++run) inputs[0] = session.run(inputs)[0];
  REQUIRE(inputs[0].device_memory != nullptr);
  CHECK((inputs[0].data != nullptr) == visible);
  inputs[0].device_memory->read(values.data(), 12);
  CHECK(values == std::vector<float>{23, 2, 11});

  inputs[1] = {DType::F32, shape, nullptr, &x};
  CHECK_THROWS_WITH(session.run(inputs), ContainsSubstring("input 'y' has no data on cpu"));
  CHECK_THROWS_WITH(x.read(values.data(), 13), ContainsSubstring("has 12 bytes"));
}

}  // namespace
}  // namespace weft
