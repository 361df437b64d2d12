#pragma once

#include "base/artifact.h"
#include "runtime/vulkan/device.h"

namespace weft::vulkan {

/// A kernel, ready to dispatch.
struct Pipeline {
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  Owned<VkDescriptorSetLayout> set_layout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> handle;
};

using Pipelines = std::map<const artifact::Kernel*, Pipeline>;

/// Has the driver compile the kernels, through a cache in $XDG_CACHE_HOME/weft/pipelines.
Pipelines create_pipelines(Device& device, const std::vector<const artifact::Kernel*>& kernels);

VkDescriptorType descriptor_type(artifact::ScalarStorage storage);

}  // namespace weft::vulkan
