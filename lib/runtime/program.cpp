#include "runtime/program.h"

namespace weft {

Program::Program(Bytes file, const LoadOptions& options)
    : reader(std::move(file)),
      header(reader.header()),
      library(reader),
      weights(reader.section(*header.devices()->Get(0)->weights())),
      inputs(read_signature(header, *header.main(), *header.main()->inputs())),
      outputs(read_signature(header, *header.main(), *header.main()->outputs())),
      replaceable_weights(read_replaceable_weights(header)) {
  const auto names = mapped(*header.devices(),
                            [](const artifact::Device* device) { return device->name()->str(); });
  for (const auto& [name, physical] : options.devices) {
    if (name.empty() || (name != names.front() && contains(names, name))) continue;
    fail("the model has no Vulkan device '{}'; it runs on {}", name, fmt::join(names, ", "));
  }
  for (size_t number = 1; number < names.size(); ++number) {
    const auto chosen =
        options.devices.find(options.devices.contains(names[number]) ? names[number] : "");
    gpus[number] = in_context(names[number], [&] {
      return load_gpu(number, chosen != options.devices.end() ? chosen->second : "");
    });
  }
}

vulkan::Device* Program::device_named(std::string_view name) const {
  for (const auto& [number, gpu] : gpus) {
    if (header.devices()->Get(number)->name()->string_view() == name) return gpu.device.get();
  }
  return nullptr;
}

GpuProgram Program::load_gpu(uint8_t number, std::string_view physical) {
  const artifact::Device& wanted = *header.devices()->Get(number);
  const std::shared_ptr<vulkan::Device> device = vulkan::Device::open(physical);
  GpuCapabilities needs;
  for (const artifact::Requirement* need : *wanted.requirements())
    needs.raise(need->name()->string_view(), need->amount());
  in_context(device->physical.properties.deviceName,
             [&] { device->physical.capabilities.check_meets(needs); });

  std::vector<const artifact::Kernel*> kernels;
  for (const artifact::Launch* launch : artifact::launches_of(*header.main())) {
    if (launch->device() == number) append_unique(kernels, header.kernels()->Get(launch->kernel()));
  }
  const Bytes section = reader.section(*wanted.weights());
  GpuProgram gpu{device, vulkan::create_pipelines(*device, kernels),
                 vulkan::Buffer::upload(*device, section.view())};
  ++uploads;
  release_mapped_pages(section);
  return gpu;
}

}  // namespace weft
