#include "runtime/executor.h"

namespace weft {
namespace {

using artifact::Space;
using SlotValues = std::map<uint32_t, Bytes>;

void store(Model::State& state, uint32_t index, const Bytes& value) {
  const artifact::Slot& declared = *state.program->header.slots()->Get(index);
  Slot& slot = state.slots[index] = {};
  // A weight with a name may be repacked again, when another that it meets is replaced.
  if (declared.name() != nullptr || contains(*declared.devices(), 0)) slot.host = value;
  for (const uint8_t device : *declared.devices()) {
    if (device == 0) continue;
    slot.devices[device] =
        vulkan::Buffer::upload(*state.program->gpus.at(device).device, value.view());
    ++state.program->uploads;
  }
}

void repack(Model::State& state, const artifact::Repacking& repacking, cpu::ThreadPool& pool) {
  const artifact::Function& function = *repacking.function();
  Executor executor(state, function, pool);
  executor.plan({});
  const auto inputs = mapped(*repacking.inputs(), [&](const artifact::Address* address) {
    return Operand{state.weight_on_host(*address)};
  });
  uint32_t index = 0;
  for (const Operand& output : executor.run(inputs)) {
    const int64_t bytes = executor.registers()[function.outputs()->Get(index)->address()->bytes()];
    store(state, repacking.outputs()->Get(index++),
          Bytes(executor.output_owner(), output.host, bytes));
  }
  ++state.program->repackings;
}

vulkan::OpContext make_context(const Model::State& state, const artifact::Launch& launch) {
  const GpuProgram& gpu = state.program->gpus.at(launch.device());
  const artifact::Kernel* kernel = state.program->header.kernels()->Get(launch.kernel());
  const auto place_of = [&](const artifact::Address* address) -> vulkan::Place {
    if (address->device() == 0 || address->space() >= Space::Arena) return {};
    if (address->space() == Space::Slot)
      return {state.slots[address->index()].devices.at(launch.device())};
    return {gpu.weights, static_cast<int64_t>(address->index())};
  };
  return {&gpu.pipelines.at(kernel), kernel->layout(), mapped(*launch.buffers(), place_of)};
}

/// Gives named slots new values, and remakes what depends on them.
std::shared_ptr<const Model::State> with_values(const Model::State& old, const SlotValues& values) {
  const auto state = std::make_shared<Model::State>(old.program, old.slots);
  const artifact::Header& header = state->program->header;
  for (const auto& [index, value] : values) store(*state, index, value);
  cpu::ThreadPool pool(values.empty() ? 1 : cpu::available_cpus());
  for (const artifact::Repacking* repacking : *header.repackings()) {
    const auto is_new = [&](const artifact::Address* input) {
      return input->space() == Space::Slot && values.contains(input->index());
    };
    if (std::any_of(repacking->inputs()->begin(), repacking->inputs()->end(), is_new))
      repack(*state, *repacking, pool);
  }
  for (const artifact::Launch* launch : artifact::launches_of(*header.main())) {
    if (launch->device() != 0) state->contexts[launch] = make_context(*state, *launch);
  }
  return state;
}

}  // namespace

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  const Bytes file = Bytes::map_file(path);
  Model model;
  model.state_ = in_context(path.string(), [&] {
    const auto program = std::make_shared<const Program>(file, options);
    const auto& slots = *program->header.slots();
    SlotValues initial;
    for (uint32_t index = 0; index < slots.size(); ++index) {
      const artifact::Slot& slot = *slots.Get(index);
      if (slot.name() == nullptr) continue;
      initial[index] = program->weights.slice(
          slot.initial(),
          byte_size(static_cast<DType>(slot.type()), {slot.shape()->data(), slot.shape()->size()}));
    }
    auto state = with_values({program, std::vector<Slot>(slots.size())}, initial);
    // Most are only read in their packed form from now on.
    for (const auto& [index, value] : initial) release_mapped_pages(value);
    return state;
  });
  return model;
}

Model Model::with_weights(const std::map<std::string, TensorView>& weights) const {
  const auto& slots = *state_->program->header.slots();
  SlotValues values;
  for (const auto& [name, given] : weights) {
    const auto wanted = std::ranges::find(replaceable_weights(), name, &TensorInfo::name);
    if (wanted == replaceable_weights().end())
      fail("the model has no replaceable weight '{}'", name);
    if (describe(*wanted) != describe(given))
      fail("weight '{}' must be {}, and is {}", name, describe(*wanted), describe(given));
    const auto slot =
        std::find_if(slots.begin(), slots.end(), [&](const artifact::Slot* candidate) {
          return candidate->name() != nullptr && candidate->name()->string_view() == name;
        });
    values[slot - slots.begin()] = Bytes(
        std::string(static_cast<const char*>(given.data), byte_size(given.type, given.shape)));
  }
  Model model;
  model.state_ = with_values(*state_, values);
  return model;
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->program->inputs; }

const std::vector<TensorInfo>& Model::outputs() const { return state_->program->outputs; }

const std::vector<TensorInfo>& Model::replaceable_weights() const {
  return state_->program->replaceable_weights;
}

DeviceMemory Model::allocate(const TensorInfo& input, int64_t bytes) const {
  vulkan::Device* device = state_->program->device_named(input.device);
  if (device == nullptr || bytes < 0)
    fail("cannot allocate {} bytes for '{}' on {}", bytes, input.name, input.device);
  return {std::make_shared<const DeviceMemory::State>(vulkan::Buffer(*device, bytes, input.scope))};
}

Statistics Model::statistics() const {
  const Program& program = *state_->program;
  return {program.repackings, program.uploads, program.recordings};
}

}  // namespace weft
