#include "driver/host_program.h"

#include "driver/memory_plan.h"
#include "driver/shape_program.h"

namespace weft::driver {
namespace {

using namespace artifact;

std::vector<graph::Value> without_caches(std::vector<graph::Value> params) {
  std::erase_if(params, std::mem_fn(&graph::Value::is_cache));
  return params;
}

class HostProgram {
 public:
  HostProgram(flatbuffers::FlatBufferBuilder& builder, const graph::Module& module,
              const graph::Function& function, const CompiledKernels& kernels, DeviceTable& devices,
              ShapeProgram* outer = nullptr)
      : builder_(builder),
        module_(module),
        function_(function),
        kernels_(kernels),
        devices_(devices),
        program_(without_caches(function.params), outer),
        values_(graph::values_of(function)),
        view_sources_(find_view_sources(function)) {
    devices.add_weights(function);
    find_appended_rows();
    for (const graph::Value& param : function.params) {
      auto& numbers = param.is_cache ? cache_numbers_ : inputs_;
      numbers.emplace(param.tensor, numbers.size());
      devices.number_of(param.virtual_device);
    }
    signature_ = inputs_;
    for (size_t output = 0; output < function.results.size(); ++output)
      signature_.emplace(storage_of(function.results[output].tensor), inputs_.size() + output);
    for (const graph::Binding& binding : function.body) {
      for (const graph::Value& result : binding.results) devices.number_of(result.virtual_device);
    }
    memory_ = mapped(devices.devices, [&](const DeviceTable::Device& device) {
      return plan_memory(module, function, device.name);
    });
  }

  flatbuffers::Offset<Function> write() {
    for (const graph::Binding& binding : function_.body) {
      if (const auto* append = std::get_if<graph::Append>(&binding.op))
        program_.define_cache_length(append->length);
      if (const graph::Call* measure = binding.call(graph::Call::Kind::Measure)) {
        program_.define_measured(Expr::symbol(measure->callee), std::ssize(measured_));
        measured_.push_back(Expr::symbol(measure->callee));
      }
    }
    const auto inputs = mapped(without_caches(function_.params), [&](const graph::Value& param) {
      if (param.virtual_device.is_gpu()) add_copy(as_input(param.tensor), address_of(param.tensor));
      return tensor(param.tensor.name(), param.tensor, address_of(param.tensor),
                    param.virtual_device);
    });
    for (const graph::Assumption& assumption : function_.assumptions)
      add_check(assumption.condition, assumption.reason);
    for (const graph::Binding& binding : function_.body) {
      const auto* call = std::get_if<graph::Call>(&binding.op);
      if (binding.call(graph::Call::Kind::Launch) || binding.call(graph::Call::Kind::Routine))
        add_launches(binding, *call);
      if (binding.call(graph::Call::Kind::Measure)) add_measure(call->args.front());
      if (call != nullptr && call->enters_graph()) add_enter(binding, *call);
      if (const auto* append = std::get_if<graph::Append>(&binding.op))
        add_append(*append, binding.tensor());
      if (const auto* copy = std::get_if<graph::DeviceCopy>(&binding.op))
        add_device_copy(copy->source, binding.tensor());
    }
    int number = 0;
    const auto outputs = mapped(function_.results, [&](const graph::Result& result) {
      return tensor(result.name.empty() ? result.tensor.name() : result.name, result.tensor,
                    deliver(result.tensor, number++), result.virtual_device);
    });
    const auto arena_bytes = registers(mapped(memory_, &MemoryPlan::bytes));
    const uint32_t next_length = caches_.empty() ? 0 : program_.add(next_cache_length_);
    return CreateFunctionDirect(builder_, &inputs, &outputs, &program_.instructions(), &checks_,
                                &arena_bytes, &step_types_, &steps_,
                                caches_.empty() ? nullptr : &caches_, next_length);
  }

 private:
  std::vector<uint32_t> registers(const std::vector<Expr>& exprs) {
    return mapped(exprs, [&](const Expr& expr) { return program_.add(expr); });
  }

  flatbuffers::Offset<Tensor> tensor(const std::string& name, const Buffer& buffer,
                                     const Address& address, const VirtualDevice& device) {
    const auto shape = mapped(buffer.shape(), [&](const Expr& extent) {
      return CreateExtentDirect(builder_, program_.add(extent), format_as(extent).c_str());
    });
    return CreateTensorDirect(builder_, name.c_str(), static_cast<uint8_t>(buffer.type()), &shape,
                              &address, device.scope == MemoryScope::HostVisible);
  }

  const Buffer& storage_of(const Buffer& tensor) const {
    const auto source = view_sources_.find(tensor);
    return source != view_sources_.end() ? source->second : tensor;
  }

  Address in_arena(const Buffer& tensor, uint8_t device) {
    const uint32_t offset = program_.add(memory_[device].offsets.at(storage_of(tensor)));
    return {offset, program_.add(bytes_of(tensor)), Space::Arena, device,
            signature_number(storage_of(tensor))};
  }

  uint16_t signature_number(const Buffer& storage) const {
    const auto found = signature_.find(storage);
    return found != signature_.end() && found->second < UINT16_MAX ? found->second + 1 : 0;
  }

  Address as_input(const Buffer& tensor) {
    return {inputs_.at(storage_of(tensor)), program_.add(bytes_of(tensor)), Space::Input, 0, 0};
  }

  Address in_cache(const Buffer& cache, const Expr& offset, const Expr& bytes) {
    return {program_.add(offset), program_.add(bytes), Space::Cache,
            devices_.number_of(values_.at(cache).virtual_device),
            static_cast<uint16_t>(cache_numbers_.at(cache))};
  }

  /// A weight is on every device that reads it, and any other tensor on its own.
  Address address_of(const Buffer& tensor, uint8_t reader = 0) {
    const Buffer& storage = storage_of(tensor);
    const uint8_t device = devices_.number_of(values_.at(storage).virtual_device);
    if (cache_numbers_.contains(storage)) return in_cache(storage, 0, bytes_of(tensor));
    if (const auto rows = appended_.find(storage); rows != appended_.end())
      return end_of_cache(std::get<graph::Append>(rows->second->op), rows->second->tensor());
    if (inputs_.contains(storage) && device == 0) return as_input(tensor);
    if (memory_[device].offsets.contains(storage)) return in_arena(tensor, device);
    const auto [space, index] = devices_.place(storage, reader);
    return {static_cast<uint64_t>(index), program_.add(bytes_of(tensor)), space, reader, 0};
  }

  /// An output never points into the caller's memory. One on a GPU has a place on the host as well.
  Address deliver(const Buffer& tensor, int output) {
    const Address from = address_of(tensor);
    if (from.space() != Space::Input && from.space() != Space::Cache && from.device() == 0)
      return from;
    const Address to = in_arena(tensor, 0);
    add_copy(from, to, from.device() != 0 ? output : -1);
    return {to.index(), to.bytes(), to.space(), from.device(), to.number()};
  }

  Address end_of_cache(const graph::Append& append, const Buffer& whole) {
    const Expr added = bytes_of(append.rows);
    return in_cache(append.source, simplify(bytes_of(whole) - added), added);
  }

  /// Finds the rows that their kernel can write straight to the end of a cache: those that replace
  /// none of it, and start where the device can bind them.
  void find_appended_rows() {
    const auto users = graph::count_users(function_);
    std::unordered_set<Buffer> launched;
    for (const graph::Binding& binding : function_.body) {
      for (const graph::Value& result : binding.results) {
        if (binding.call(graph::Call::Kind::Launch)) launched.insert(result.tensor);
      }
      const auto* append = std::get_if<graph::Append>(&binding.op);
      if (append == nullptr || !launched.contains(append->rows) || users.at(append->rows) > 1)
        continue;
      const Expr old = bytes_of(append->source);
      if (simplify(eq(old + bytes_of(append->rows), bytes_of(binding.tensor())) &
                   eq(old % alignment_on(binding.device()), 0)) == boolean(true))
        appended_[append->rows] = &binding;
    }
  }

  void add_append(const graph::Append& append, const Buffer& whole) {
    const Address to = end_of_cache(append, whole);
    if (!appended_.contains(append.rows)) add_copy(address_of(append.rows), to);
    caches_.resize(cache_numbers_.size());
    const Expr row =
        product({whole.shape().begin() + 1, whole.shape().end()}) * size_of(whole.type());
    caches_[to.number()] = {program_.add(bytes_of(whole)), program_.add(row), to.device()};
    if (!next_cache_length_) next_cache_length_ = append.next_length;
    add_check(simplify(eq(next_cache_length_, append.next_length)),
              "the caches would grow by different lengths");
  }

  void add_device_copy(const Buffer& source, const Buffer& copy) {
    const Address from = address_of(source);
    const Address to = address_of(copy);
    if (from.device() == 0 || to.device() == 0) return add_copy(from, to);
    // From one GPU to another is through the host.
    const Address between = in_arena(copy, 0);
    add_copy(from, between);
    add_copy(between, to);
  }

  void add_enter(const graph::Binding& binding, const graph::Call& call) {
    auto functions = mapped(call.callees(), [&](const std::string& name) {
      return HostProgram(builder_, module_, module_.function(name), kernels_, devices_, &program_)
          .write();
    });
    functions.resize(2);
    const auto arguments = mapped(call.args, [&](const Buffer& arg) { return address_of(arg); });
    const auto results = mapped(
        binding.results, [&](const graph::Value& result) { return address_of(result.tensor); });
    step_types_.push_back(Step::Enter);
    steps_.push_back(
        CreateEnterDirect(builder_, functions[0], functions[1], &arguments, &results).Union());
  }

  void add_check(const Expr& condition, const std::string& message) {
    if (!checked_.insert(condition).second) return;
    size_t stage = measured_.size();
    while (stage > 0 && !uses(condition, measured_[stage - 1])) --stage;
    checks_.push_back(CreateCheckDirect(builder_, program_.add(condition), message.c_str(), stage));
  }

  void add_measure(const Buffer& count) {
    const Address address = address_of(count);
    step_types_.push_back(Step::Measure);
    steps_.push_back(CreateMeasure(builder_, &address).Union());
  }

  void add_copy(const Address& from, const Address& to, int output = -1) {
    step_types_.push_back(Step::Copy);
    steps_.push_back(CreateCopy(builder_, &from, &to, output).Union());
  }

  /// The variants that do not apply get an empty grid.
  void add_launches(const graph::Binding& binding, const graph::Call& call) {
    for (const auto& [kernel, condition] : kernels_.by_function.at(call.callee))
      add_launch(binding, call, kernel, condition);
  }

  void add_launch(const graph::Binding& binding, const graph::Call& call, size_t index,
                  const Expr& condition) {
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
    for (const auto& [name, amount] : kernel.needs.values())
      devices_.devices[device].needs.raise(name, amount);
    const auto scalars = registers(kernel.launch.scalars);
    auto grid = registers(kernel.launch.grid);
    grid[0] = program_.add(select(condition, kernel.launch.grid[0], 0));
    const auto costs = registers({kernel.launch.scratch_bytes, kernel.operations});
    step_types_.push_back(Step::Launch);
    steps_.push_back(CreateLaunchDirect(builder_, device, index, &buffers, source.c_str(), &scalars,
                                        &grid, costs[0], costs[1])
                         .Union());
  }

  flatbuffers::FlatBufferBuilder& builder_;
  const graph::Module& module_;
  const graph::Function& function_;
  const CompiledKernels& kernels_;
  DeviceTable& devices_;
  ShapeProgram program_;
  std::unordered_map<Buffer, graph::Value> values_;
  std::unordered_map<Buffer, Buffer> view_sources_;
  std::unordered_map<Buffer, uint64_t> inputs_;
  std::unordered_map<Buffer, uint64_t>
      signature_;  // The inputs, and the outputs counted after them.
  std::unordered_map<Buffer, uint64_t> cache_numbers_;
  std::unordered_map<Buffer, const graph::Binding*> appended_;
  std::vector<Cache> caches_;
  Expr next_cache_length_;
  std::vector<MemoryPlan> memory_;
  std::vector<Expr> measured_;
  std::unordered_set<Expr> checked_;
  std::vector<flatbuffers::Offset<Check>> checks_;
  std::vector<Step> step_types_;
  std::vector<flatbuffers::Offset<void>> steps_;
};

}  // namespace

flatbuffers::Offset<Function> write_host_program(flatbuffers::FlatBufferBuilder& builder,
                                                 const graph::Module& module,
                                                 const graph::Function& function,
                                                 const CompiledKernels& kernels,
                                                 DeviceTable& devices) {
  return HostProgram(builder, module, function, kernels, devices).write();
}

}  // namespace weft::driver
