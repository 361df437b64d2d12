#include "driver/init.h"

#include "driver/artifact_writer.h"
#include "graph/passes/passes.h"
#include "weft/runtime.h"

namespace weft::driver {
namespace {

Model compile_for_host(const graph::Module& module, Options options) {
  options.target = Target::cpu("native");
  const MemoryFile file;
  write_file(file.path(), [&](std::ostream& stream) {
    write_artifact(module, compile_kernels(lower_kernels(module, options), options), options.target,
                   stream);
  });
  return Model::load(file.path());
}

void run_init_of(graph::Function& function, const graph::Module& module, const Options& options) {
  std::unordered_map<Buffer, Bytes> constants;
  std::vector<graph::Binding> body;
  for (graph::Binding& binding : function.body) {
    if (const auto* constant = std::get_if<graph::Constant>(&binding.op))
      constants[binding.tensor()] = constant->bytes;
    const graph::Call* call = binding.call(graph::Call::Kind::Init);
    if (call == nullptr) {
      body.push_back(std::move(binding));
      continue;
    }
    // The weights go in as inputs and come out in the session's arena, so neither is copied.
    std::vector<std::vector<int64_t>> shapes(call->args.size());
    std::vector<TensorView> inputs;
    for (const Buffer& arg : call->args) {
      if (!constants.contains(arg)) fail("@init is given %{}, which is not a constant", arg.name());
      shapes[inputs.size()] = static_shape(arg.shape()).value_or(std::vector<int64_t>());
      inputs.push_back({arg.type(), shapes[inputs.size()], constants[arg].data()});
    }
    const auto last = std::ranges::find(module.functions, call->callee, &graph::Function::name);
    graph::Module init;
    std::unordered_set<std::string_view> kernels;
    for (const graph::Binding& step : last->body) {
      if (const graph::Call* launch = step.call(graph::Call::Kind::Launch))
        kernels.insert(launch->callee);
    }
    std::copy_if(
        module.functions.begin(), last, std::back_inserter(init.functions),
        [&](const graph::Function& candidate) { return kernels.contains(candidate.name); });
    init.functions.push_back(*last);
    const auto session = std::make_shared<Session>(compile_for_host(init, options));
    size_t index = 0;
    for (const TensorView& output : session->run(inputs)) {
      const Bytes bytes(session, output.data, byte_size(output.type, output.shape));
      body.push_back({{binding.results[index++]}, graph::Constant{bytes}});
    }
  }
  function.body = std::move(body);
  graph::eliminate_dead_code(function);
}

}  // namespace

void run_init(graph::Module& module, const Options& options) {
  for (graph::Function* function : module.graph_functions())
    run_init_of(*function, module, options);
}

}  // namespace weft::driver
