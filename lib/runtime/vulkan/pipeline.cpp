#include "runtime/vulkan/pipeline.h"

#include <spirv/unified1/spirv.hpp>

#include "runtime/cpu/thread_pool.h"
#include "runtime/disk_cache.h"

namespace weft::vulkan {
namespace {

constexpr std::string_view kAction = "create a pipeline";

std::vector<VkDescriptorSetLayoutBinding> bindings_of(const artifact::Layout& layout) {
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  const auto add = [&](uint32_t number, VkDescriptorType type) {
    bindings.push_back({number, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
  };
  const auto add_if_bound = [&](const artifact::Argument* argument) {
    if (argument != nullptr && argument->passing() == artifact::Passing::Binding)
      add(argument->position(), VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
  };
  for (const artifact::Argument* buffer : *layout.buffers()) add_if_bound(buffer);
  add_if_bound(layout.status());
  if (layout.scalar_storage() != artifact::ScalarStorage::PushConstants)
    add(layout.scalar_binding(), descriptor_type(layout.scalar_storage()));
  return bindings;
}

/// A driver may take floats to be finite, unless a shader asks otherwise. Whether it can ask is
/// known only here, since an artifact may be for any device.
void keep_special_floats(std::vector<uint32_t>& words) {
  constexpr size_t kHeaderWords = 5;
  const auto instruction = [](spv::Op op, uint32_t length) {
    return length << spv::WordCountShift | op;
  };
  size_t at = kHeaderWords;
  while (at < words.size() && (words[at] & spv::OpCodeMask) != spv::OpExecutionMode)
    at += std::max(words[at] >> spv::WordCountShift, 1U);
  const uint32_t entry_point = words.at(at + 1);
  words.insert(words.begin() + static_cast<ptrdiff_t>(at),
               {instruction(spv::OpExecutionMode, 4), entry_point,
                spv::ExecutionModeSignedZeroInfNanPreserve, 32});
  words.insert(words.begin() + kHeaderWords,
               {instruction(spv::OpCapability, 2), spv::CapabilitySignedZeroInfNanPreserve});
}

Pipeline create_pipeline(Device& device, const artifact::Kernel& kernel, VkPipelineCache cache) {
  const Api& api = device.api;
  const artifact::Layout& arguments = *kernel.layout();
  Pipeline pipeline;
  pipeline.bindings = bindings_of(arguments);
  auto set =
      blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = pipeline.bindings.size();
  set.pBindings = pipeline.bindings.data();
  pipeline.set_layout =
      device.create(api.CreateDescriptorSetLayout, api.DestroyDescriptorSetLayout, set, kAction);

  VkDescriptorSetLayout set_layout = pipeline.set_layout.get();
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, arguments.scalar_bytes()};
  auto layout = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.setLayoutCount = 1;
  layout.pSetLayouts = &set_layout;
  layout.pushConstantRangeCount =
      arguments.scalar_storage() == artifact::ScalarStorage::PushConstants && range.size > 0 ? 1
                                                                                             : 0;
  layout.pPushConstantRanges = &range;
  pipeline.layout =
      device.create(api.CreatePipelineLayout, api.DestroyPipelineLayout, layout, kAction);

  auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  std::vector<uint32_t> words(kernel.spirv()->begin(), kernel.spirv()->end());
  if (device.physical.capabilities.has("shaderSignedZeroInfNanPreserveFloat32"))
    keep_special_floats(words);
  code.codeSize = words.size() * sizeof(uint32_t);
  code.pCode = words.data();
  const auto shader = device.create(api.CreateShaderModule, api.DestroyShaderModule, code, kAction);
  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                nullptr,
                0,
                VK_SHADER_STAGE_COMPUTE_BIT,
                shader.get(),
                "main",
                nullptr};
  if (arguments.full_subgroups())
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  info.layout = pipeline.layout.get();
  VkPipeline handle = VK_NULL_HANDLE;
  check(api.CreateComputePipelines(device.handle, cache, 1, &info, nullptr, &handle),
        fmt::format("{} for {}", kAction, kernel.name()->string_view()));
  pipeline.handle = device.own(handle, api.DestroyPipeline);
  return pipeline;
}

}  // namespace

VkDescriptorType descriptor_type(artifact::ScalarStorage storage) {
  return storage == artifact::ScalarStorage::UniformBuffer ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                           : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

Pipelines create_pipelines(Device& device, const std::vector<const artifact::Kernel*>& kernels) {
  const Api& api = device.api;
  const VkPhysicalDeviceProperties& properties = device.physical.properties;
  std::string key = fmt::format("{} {}", properties.deviceID, properties.pipelineCacheUUID);
  for (const artifact::Kernel* kernel : kernels) {
    key.append(reinterpret_cast<const char*>(kernel->spirv()->data()),
               kernel->spirv()->size() * sizeof(uint32_t));
  }
  const DiskCache disk("pipelines", key);
  const Bytes stored = disk.read();
  auto info = blank<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  info.initialDataSize = stored.size();
  info.pInitialData = stored.data();
  const auto cache =
      device.create(api.CreatePipelineCache, api.DestroyPipelineCache, info, kAction);

  Pipelines pipelines;
  for (const artifact::Kernel* kernel : kernels) pipelines[kernel] = {};
  cpu::for_each_in_parallel(kernels.size(), [&](size_t index) {
    pipelines.at(kernels[index]) = create_pipeline(device, *kernels[index], cache.get());
  });
  if (stored.size() == 0) {
    const auto data = enumerate<char, size_t>([&](size_t* size, void* bytes) {
      api.GetPipelineCacheData(device.handle, cache.get(), size, bytes);
    });
    disk.write({data.data(), data.size()});
  }
  return pipelines;
}

}  // namespace weft::vulkan
