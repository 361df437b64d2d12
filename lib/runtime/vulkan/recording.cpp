#include "runtime/vulkan/recording.h"

#include <cstring>

namespace weft::vulkan {
namespace {

using artifact::Passing;
using artifact::ScalarStorage;

constexpr std::string_view kAction = "record commands";

int64_t aligned(int64_t bytes) { return round_up(bytes, artifact::kGpuAlignment); }

/// Kernels read whole vectors, and a descriptor's range cannot be empty.
int64_t bound_range(int64_t bytes) { return round_up(std::max<int64_t>(bytes, 1), 16); }

}  // namespace

int64_t Recording::staging_bytes(const Frame& frame, Segment segment) {
  int64_t bytes = 0;
  for (uint32_t step = segment.begin; step < segment.end; ++step) {
    const artifact::Copy* copy = frame.copy_at(step);
    if (copy != nullptr && copy->from()->device() != copy->to()->device() &&
        !frame.callers_memory(*copy))
      bytes += aligned(frame.bytes(*copy->from()));
  }
  return bytes;
}

Recording::Recording(Device& device, const Frame& frame, Segment segment, Buffer arena,
                     Buffer staging, bool timed, const Recording* old)
    : device_(device),
      segment_(segment),
      registers_(frame.registers),
      arena_(std::move(arena)),
      caches_(mapped(frame.caches, &CacheMemory::buffer)),
      staging_(std::move(staging)),
      constants_(old != nullptr ? old->constants_ : Buffer()),
      commands_(old != nullptr ? old->commands_ : Commands(device)) {
  if (old != nullptr) commands_.restart();
  for (size_t number = 0; number < frame.inputs.size() + frame.outputs.size(); ++number)
    callers_memory_.push_back(frame.callers_memory(number));
  allocate_for_launches(frame);
  if (timed) {
    auto info = blank<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    info.queryType = VK_QUERY_TYPE_TIMESTAMP;
    info.queryCount = 2 * (segment.end - segment.begin);
    timestamps_ =
        device.create(device.api.CreateQueryPool, device.api.DestroyQueryPool, info, kAction);
    device.api.CmdResetQueryPool(commands_.handle(), timestamps_.get(), 0, info.queryCount);
  }
  ++frame.model.program->recordings;
  constexpr uint32_t kLeastHead = 8;
  const uint32_t middle = segment.begin + (segment.end - segment.begin) / 4;
  if (old == nullptr || timed || middle - segment.begin < kLeastHead) {
    record(frame, segment);
    return;
  }
  record(frame, {segment.begin, middle});
  if (old->head_) old->head_->restart();
  head_ = std::exchange(commands_, old->head_ ? *old->head_ : Commands(device));
  stage(frame);
  head_->start();
  head_has_started_ = true;
  try {
    record(frame, {middle, segment.end});
  } catch (...) {
    head_->wait();
    throw;
  }
}

void Recording::record(const Frame& frame, Segment steps) {
  for (uint32_t step = steps.begin; step < steps.end; ++step) {
    if (const artifact::Copy* copy = frame.copy_at(step)) {
      record(frame, *copy);
    } else {
      record(frame, *frame.launch_at(step));
    }
  }
  commands_.finish();
  unordered_.clear();
}

void Recording::stage(const Frame& frame) {
  for (; staged_uploads_ < uploads_.size(); ++staged_uploads_) {
    const auto& [host, offset] = uploads_[staged_uploads_];
    std::copy_n(frame.on_host(*host), frame.bytes(*host), staging_.data() + offset);
  }
  for (; cleared_words_ < status_words_.size(); ++cleared_words_)
    constants_.data()[status_words_[cleared_words_].second] = 0;
}

void Recording::allocate_for_launches(const Frame& frame) {
  uint32_t bindings = 0;
  int64_t bytes = 0;
  for (uint32_t step = segment_.begin; step < segment_.end; ++step) {
    if (frame.launch_at(step) == nullptr) continue;
    const OpContext& context = frame.model.contexts.at(frame.launch_at(step));
    bindings += context.pipeline->bindings.size();
    if (context.layout->status() != nullptr) bytes += artifact::kGpuAlignment;
    if (context.layout->scalar_storage() != ScalarStorage::PushConstants)
      bytes += aligned(context.layout->scalar_bytes());
  }
  if (bytes > std::max<int64_t>(constants_.size(), 0))
    constants_ = Buffer(device_, bytes, MemoryScope::HostVisible);
  if (bindings == 0) return;
  const std::array<VkDescriptorPoolSize, 2> sizes = {
      {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, bindings},
       {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, bindings}}};
  auto info = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  info.maxSets = segment_.end - segment_.begin;
  info.poolSizeCount = sizes.size();
  info.pPoolSizes = sizes.data();
  descriptors_ = device_.create(device_.api.CreateDescriptorPool, device_.api.DestroyDescriptorPool,
                                info, kAction);
}

void Recording::record(const Frame& frame, const artifact::Copy& copy) {
  const int64_t bytes = frame.bytes(*copy.from());
  const bool uploads = copy.from()->device() == 0;
  const Place own = frame.on_device(*(uploads ? copy.to() : copy.from()), arena_);
  Place other = copy.from()->device() == copy.to()->device() ? frame.on_device(*copy.to(), arena_)
                                                             : frame.callers_memory(copy);
  if (bytes == 0 || other == own) return;
  if (!other) {
    other = {staging_, std::exchange(staging_used_, staging_used_ + aligned(bytes))};
    (uploads ? uploads_ : downloads_).push_back({uploads ? copy.from() : copy.to(), other.offset});
  }
  order({{own, bytes, uploads}, {other, bytes, !uploads}});
  commands_.copy(uploads ? other : own, uploads ? own : other, bytes);
}

void Recording::record(const Frame& frame, const artifact::Launch& launch) {
  const Api& api = device_.api;
  const GpuCapabilities& limits = device_.physical.capabilities;
  const auto& most = device_.physical.properties.limits.maxComputeWorkGroupCount;
  const Dim3 grid = frame.grid(launch).folded({most[0], most[1], most[2]});
  if (grid.volume() == 0) return;
  const OpContext& context = frame.model.contexts.at(&launch);
  const artifact::Layout& layout = *context.layout;

  std::string scalars(layout.scalar_bytes(), '\0');
  std::map<uint32_t, VkDescriptorBufferInfo> bound;
  const auto pass = [&](const artifact::Argument& argument, const Place& place, int64_t bytes) {
    const uint64_t address = place.buffer.address() + place.offset;
    if (argument.passing() == Passing::DeviceAddress)
      return void(std::memcpy(&scalars[argument.position()], &address, sizeof address));
    limits.check_meets(GpuCapabilities({{"maxStorageBufferRange", bound_range(bytes)}}));
    bound[argument.position()] = {place.buffer.handle(), static_cast<uint64_t>(place.offset),
                                  static_cast<uint64_t>(bound_range(bytes))};
  };
  const auto take_constants = [&](int64_t bytes) {
    return Place{constants_, std::exchange(constants_used_, constants_used_ + aligned(bytes))};
  };

  std::vector<Access> accesses;
  for (uint32_t index = 0; index < launch.buffers()->size(); ++index) {
    const artifact::Address& address = *launch.buffers()->Get(index);
    const artifact::Argument& argument = *layout.buffers()->Get(index);
    if (argument.passing() == Passing::Value) {
      host_values_.emplace_back(&address, std::string(frame.on_host(address), argument.size()));
      host_values_.back().second.copy(&scalars[argument.position()], argument.size());
    } else if (context.weights[index]) {
      pass(argument, context.weights[index], frame.bytes(address));
    } else {
      accesses.push_back({frame.on_device(address, arena_), bound_range(frame.bytes(address)),
                          argument.written()});
      pass(argument, accesses.back().place, frame.bytes(address));
    }
  }
  for (uint32_t index = 0; index < launch.scalars()->size(); ++index) {
    const artifact::Argument& argument = *layout.scalars()->Get(index);
    std::memcpy(&scalars[argument.position()], &frame.registers[launch.scalars()->Get(index)],
                argument.size());
  }
  if (layout.status() != nullptr) {
    status_words_.emplace_back(&launch, constants_used_);
    pass(*layout.status(), take_constants(sizeof(uint32_t)), sizeof(uint32_t));
  }

  if (layout.scalar_storage() != ScalarStorage::PushConstants) {
    const Place slice = take_constants(layout.scalar_bytes());
    scalars.copy(constants_.data() + slice.offset, scalars.size());
    bound[layout.scalar_binding()] = {constants_.handle(), static_cast<uint64_t>(slice.offset),
                                      scalars.size()};
  } else if (!scalars.empty()) {
    api.CmdPushConstants(commands_.handle(), context.pipeline->layout.get(),
                         VK_SHADER_STAGE_COMPUTE_BIT, 0, scalars.size(), scalars.data());
  }
  bind(*context.pipeline, bound);
  order(accesses);
  stamp_time();
  api.CmdDispatch(commands_.handle(), grid.x, grid.y, grid.z);
  stamp_time();
  launches_.push_back(&launch);
}

void Recording::bind(const Pipeline& pipeline,
                     const std::map<uint32_t, VkDescriptorBufferInfo>& buffers) {
  const Api& api = device_.api;
  api.CmdBindPipeline(commands_.handle(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle.get());
  if (buffers.empty()) return;
  VkDescriptorSetLayout layout = pipeline.set_layout.get();
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                         descriptors_.get(), 1, &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(api.AllocateDescriptorSets(device_.handle, &info, &set), kAction);
  const auto writes = mapped(pipeline.bindings, [&](const VkDescriptorSetLayoutBinding& binding) {
    return VkWriteDescriptorSet{VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                nullptr,
                                set,
                                binding.binding,
                                0,
                                1,
                                binding.descriptorType,
                                nullptr,
                                &buffers.at(binding.binding),
                                nullptr};
  });
  api.UpdateDescriptorSets(device_.handle, writes.size(), writes.data(), 0, nullptr);
  api.CmdBindDescriptorSets(commands_.handle(), VK_PIPELINE_BIND_POINT_COMPUTE,
                            pipeline.layout.get(), 0, 1, &set, 0, nullptr);
}

void Recording::order(const std::vector<Access>& accesses) {
  const auto is_hazard = [&](const Access& next) {
    return std::ranges::any_of(unordered_, [&](const Access& earlier) {
      return (next.writes || earlier.writes) &&
             next.place.buffer.handle() == earlier.place.buffer.handle() &&
             next.place.offset < earlier.place.offset + earlier.bytes &&
             earlier.place.offset < next.place.offset + next.bytes;
    });
  };
  // Timed launches must not overlap.
  if (timestamps_ || std::ranges::any_of(accesses, is_hazard)) {
    commands_.barrier();
    unordered_.clear();
  }
  unordered_.insert(unordered_.end(), accesses.begin(), accesses.end());
}

void Recording::stamp_time() {
  if (timestamps_)
    device_.api.CmdWriteTimestamp(commands_.handle(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  timestamps_.get(), stamps_++);
}

bool Recording::serves(const Frame& frame, Segment segment) const {
  for (size_t number = 0; number < callers_memory_.size(); ++number) {
    if (frame.callers_memory(number) != callers_memory_[number]) return false;
  }
  return segment == segment_ && frame.registers == registers_ &&
         std::ranges::equal(frame.caches, caches_,
                            [](const CacheMemory& now, const Buffer& then) {
                              return now.buffer().handle() == then.handle();
                            }) &&

         std::ranges::all_of(host_values_, [&](const auto& value) {
           return value.second ==
                  std::string_view(frame.on_host(*value.first), value.second.size());
         });
}

void Recording::run(const Frame& frame, double start_seconds, std::vector<LaunchProfile>& profile) {
  stage(frame);
  staged_uploads_ = cleared_words_ = 0;
  if (head_ && !std::exchange(head_has_started_, false)) head_->start();
  commands_.start();
  if (head_) head_->wait();
  commands_.wait();
  for (const auto& [launch, offset] : status_words_) {
    if (constants_.data()[offset] != 0) report_bad_index(*launch);
  }
  for (const auto& [host, offset] : downloads_)
    std::memcpy(frame.writable(*host), staging_.data() + offset, frame.bytes(*host));

  if (stamps_ == 0) return;
  std::vector<uint64_t> ticks(stamps_);
  check(device_.api.GetQueryPoolResults(device_.handle, timestamps_.get(), 0, stamps_,
                                        stamps_ * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
  const auto seconds = [&](size_t from, size_t to) {
    return static_cast<double>(ticks[to] - ticks[from]) *
           device_.physical.properties.limits.timestampPeriod * 1e-9;
  };
  for (size_t index = 0; index < launches_.size(); ++index) {
    profile.push_back(frame.describe(*launches_[index], start_seconds + seconds(0, 2 * index),
                                     seconds(2 * index, 2 * index + 1)));
  }
}

}  // namespace weft::vulkan
