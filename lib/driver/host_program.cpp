#include "driver/host_program.h"

#include "driver/memory_plan.h"
#include "driver/shape_program.h"

namespace weft::driver {
namespace {

using namespace artifact;

class HostProgram {
 public:
  HostProgram(flatbuffers::FlatBufferBuilder& builder, const graph::Function& function,
              const CompiledKernels& kernels, DeviceTable& devices)
      : builder_(builder),
        function_(function),
        kernels_(kernels),
        devices_(devices),
        program_(function.params),
        values_(graph::values_of(function)),
        view_sources_(find_view_sources(function)) {
    for (const graph::Value& param : function.params) inputs_.emplace(param.tensor, inputs_.size());
    for (const graph::Binding& binding : function.body) devices.number_of(binding.device());
    memory_ = mapped(devices.devices, [&](const DeviceTable::Device& device) {
      return plan_memory(function, device.name);
    });
  }

  flatbuffers::Offset<Function> write() {
    const auto inputs = mapped(function_.params, [&](const graph::Value& param) {
      return tensor(param.tensor.name(), param.tensor, address_of(param.tensor));
    });
    for (const graph::Assumption& assumption : function_.assumptions)
      add_check(assumption.condition, assumption.reason);
    for (const graph::Binding& binding : function_.body) {
      const auto* call = std::get_if<graph::Call>(&binding.op);
      if (call != nullptr && !graph::works_on_weights(call->callee)) add_launch(binding, *call);
      if (const auto* copy = std::get_if<graph::DeviceCopy>(&binding.op))
        add_copy(address_of(copy->source), address_of(binding.tensor()));
    }
    const auto outputs = mapped(function_.results, [&](const graph::Result& result) {
      return tensor(result.name.empty() ? result.tensor.name() : result.name, result.tensor,
                    output_address(result.tensor));
    });
    const auto arena_bytes = registers(mapped(memory_, &MemoryPlan::bytes));
    return CreateFunctionDirect(builder_, &inputs, &outputs, &program_.instructions(), &checks_,
                                &arena_bytes, &step_types_, &steps_);
  }

 private:
  std::vector<uint32_t> registers(const std::vector<Expr>& exprs) {
    return mapped(exprs, [&](const Expr& expr) { return program_.add(expr); });
  }

  flatbuffers::Offset<Tensor> tensor(const std::string& name, const Buffer& buffer,
                                     const Address& address) {
    const auto shape = mapped(buffer.shape(), [&](const Expr& extent) {
      return CreateExtentDirect(builder_, program_.add(extent), format_as(extent).c_str());
    });
    return CreateTensorDirect(builder_, name.c_str(), static_cast<uint8_t>(buffer.type()), &shape,
                              &address);
  }

  const Buffer& storage_of(const Buffer& tensor) const {
    const auto source = view_sources_.find(tensor);
    return source != view_sources_.end() ? source->second : tensor;
  }

  Address in_arena(const Buffer& tensor, uint8_t device) {
    const uint32_t offset = program_.add(memory_[device].offsets.at(storage_of(tensor)));
    return {offset, program_.add(bytes_of(tensor)), Space::Arena, device};
  }

  /// A weight is on every device that reads it, and any other tensor on its own.
  Address address_of(const Buffer& tensor, uint8_t reader = 0) {
    const Buffer& storage = storage_of(tensor);
    if (inputs_.contains(storage))
      return {inputs_.at(storage), program_.add(bytes_of(tensor)), Space::Input, 0};
    if (!devices_.is_weight(storage) || memory_[0].offsets.contains(storage))
      return in_arena(tensor, devices_.number_of(values_.at(storage).virtual_device));
    const auto [space, index] = devices_.place(storage, reader);
    return {static_cast<uint64_t>(index), program_.add(bytes_of(tensor)), space, reader};
  }

  /// An output never points into the caller's memory.
  Address output_address(const Buffer& tensor) {
    const Address from = address_of(tensor);
    if (from.space() != Space::Input) return from;
    add_copy(from, in_arena(tensor, 0));
    return in_arena(tensor, 0);
  }

  void add_check(const Expr& condition, const std::string& message) {
    if (checked_.insert(condition).second)
      checks_.push_back(CreateCheckDirect(builder_, program_.add(condition), message.c_str()));
  }

  void add_copy(const Address& from, const Address& to) {
    step_types_.push_back(Step::Copy);
    steps_.push_back(CreateCopy(builder_, &from, &to).Union());
  }

  void add_launch(const graph::Binding& binding, const graph::Call& call) {
    const size_t index = kernels_.by_function.at(call.callee);
    const CompiledKernel& kernel = kernels_.kernels[index];
    const uint8_t device = devices_.number_of(binding.device());
    std::vector<Address> buffers;
    for (const Buffer& tensor :
         concatenated(call.args, mapped(binding.results, &graph::Value::tensor))) {
      const bool by_value =
          kernel.shader &&
          kernel.shader->layout.buffers[buffers.size()].passing() == Passing::Value;
      buffers.push_back(address_of(tensor, by_value ? 0 : device));
    }
    const std::string source = fmt::to_string(fmt::join(binding.results.front().location, ", "));
    for (const Expr& limit : kernel.launch.size_limits)
      add_check(limit, fmt::format("{} would outgrow a GPU's 32-bit indices", source));
    if (kernel.shader) {
      for (const auto& [name, amount] : kernel.shader->needs.values())
        devices_.devices[device].needs.raise(name, amount);
    }
    const auto scalars = registers(kernel.launch.scalars);
    const auto grid = registers(kernel.launch.grid);
    const auto costs = registers({kernel.launch.scratch_bytes, kernel.operations});
    step_types_.push_back(Step::Launch);
    steps_.push_back(CreateLaunchDirect(builder_, device, index, &buffers, source.c_str(), &scalars,
                                        &grid, costs[0], costs[1])
                         .Union());
  }

  flatbuffers::FlatBufferBuilder& builder_;
  const graph::Function& function_;
  const CompiledKernels& kernels_;
  DeviceTable& devices_;
  ShapeProgram program_;
  std::unordered_map<Buffer, graph::Value> values_;
  std::unordered_map<Buffer, Buffer> view_sources_;
  std::unordered_map<Buffer, uint64_t> inputs_;
  std::vector<MemoryPlan> memory_;
  std::unordered_set<Expr> checked_;
  std::vector<flatbuffers::Offset<Check>> checks_;
  std::vector<Step> step_types_;
  std::vector<flatbuffers::Offset<void>> steps_;
};

}  // namespace

flatbuffers::Offset<Function> write_host_program(flatbuffers::FlatBufferBuilder& builder,
                                                 const graph::Function& function,
                                                 const CompiledKernels& kernels,
                                                 DeviceTable& devices) {
  return HostProgram(builder, function, kernels, devices).write();
}

}  // namespace weft::driver
