#include "driver/artifact_writer.h"

#include <xxhash.h>

#include "driver/host_program.h"

namespace weft::driver {
namespace {

using namespace artifact;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

std::vector<Offset<Repacking>> write_repackings(FlatBufferBuilder& builder,
                                                const graph::Module& module,
                                                const CompiledKernels& kernels,
                                                DeviceTable& devices) {
  std::vector<Offset<Repacking>> repackings;
  for (const graph::Binding& binding : module.main().body) {
    const graph::Call* call = binding.call(graph::Call::Kind::Repack);
    if (call == nullptr) continue;
    const auto inputs = mapped(call->args, [&](const Buffer& arg) {
      const auto [space, index] = devices.place(arg, 0);
      return Address(index, 0, space, 0, 0);
    });
    const auto outputs = mapped(binding.results, [&](const graph::Value& result) {
      return devices.slot_of(result.tensor);
    });
    repackings.push_back(CreateRepackingDirect(
        builder,
        write_host_program(builder, module, module.function(call->callee), kernels, devices),
        &inputs, &outputs));
  }
  return repackings;
}

Offset<Slot> write_slot(FlatBufferBuilder& builder, const DeviceTable::Slot& slot) {
  const std::vector<int64_t> shape = *static_shape(slot.tensor.shape());
  return CreateSlotDirect(builder, slot.name.empty() ? nullptr : slot.name.c_str(),
                          static_cast<uint8_t>(slot.tensor.type()), &shape, slot.initial,
                          &slot.devices);
}

Offset<Kernel> write_kernel(FlatBufferBuilder& builder, const CompiledKernel& kernel) {
  if (!kernel.shader) return CreateKernelDirect(builder, kernel.name.c_str());
  const spirv::Layout& layout = kernel.shader->layout;
  return CreateKernelDirect(
      builder, kernel.name.c_str(), &kernel.shader->words,
      CreateLayoutDirect(builder, &layout.buffers, &layout.scalars,
                         layout.status ? &*layout.status : nullptr, layout.scalar_storage,
                         layout.scalar_bytes, layout.bindings,
                         kernel.needs.has("computeFullSubgroups")));
}

}  // namespace

void write_artifact(const graph::Module& module, const CompiledKernels& kernels,
                    const Target& target, std::ostream& stream) {
  FlatBufferBuilder builder;
  DeviceTable table;
  const auto main = write_host_program(builder, module, module.main(), kernels, table);
  const auto repackings = write_repackings(builder, module, kernels, table);
  const auto slots =
      mapped(table.slots, [&](const DeviceTable::Slot& slot) { return write_slot(builder, slot); });
  const auto code = mapped(
      kernels.kernels, [&](const CompiledKernel& kernel) { return write_kernel(builder, kernel); });

  Pieces sections;
  Pieces shared_object;
  shared_object.add(kernels.shared_object);
  const Section cpu_code = sections.add_section(shared_object);

  const auto devices = mapped(table.devices, [&](const DeviceTable::Device& device) {
    const Section weights = sections.add_section(device.weights);
    const auto needs = mapped(device.needs.values(), [&](const auto& need) {
      return CreateRequirementDirect(builder, need.first.c_str(), need.second);
    });
    return CreateDeviceDirect(builder, format_as(device.name).c_str(), &weights, &needs);
  });
  builder.Finish(CreateHeaderDirect(builder, main, &slots, &repackings, &code, &devices,
                                    target.architecture.c_str(), &cpu_code));

  const std::string_view header(reinterpret_cast<const char*>(builder.GetBufferPointer()),
                                builder.GetSize());
  Preamble preamble{{}, kVersion, builder.GetSize(), XXH3_64bits(header.data(), header.size())};
  std::ranges::copy(kMagic, preamble.magic.begin());
  Pieces front;
  front.add({reinterpret_cast<const char*>(&preamble), sizeof preamble});
  front.add(header);
  front.add({}, kPageSize);
  front.write(stream);
  sections.write(stream);
}

}  // namespace weft::driver
