#include "codegen/spirv/memory.h"

#include "arith/printer.h"

namespace weft::spirv {

using artifact::Passing;
using artifact::ScalarStorage;

Memory::Memory(Builder& builder, const loop::Kernel& kernel, const Layout& layout,
               const GpuCapabilities& gpu)
    : builder_(builder),
      layout_(layout),
      gpu_(gpu),
      scalar_storage_(
          std::array{spv::StorageClassPushConstant, spv::StorageClassUniform,
                     spv::StorageClassStorageBuffer}[static_cast<size_t>(layout.scalar_storage)]) {
  for (const Buffer& buffer : kernel.parameters()) {
    const artifact::Argument argument = layout.buffers[arguments_.size()];
    arguments_.emplace(buffer, argument);
    const auto count = product(buffer.shape()).as_integer();
    if (count && argument.passing() == Passing::Binding)
      builder.require("maxStorageBufferRange", *count * size_of(buffer.type()));
  }
  if (layout.status) arguments_.emplace(status_, *layout.status);
  if (std::ranges::count(layout.buffers, Passing::DeviceAddress, &artifact::Argument::passing) >
      0) {
    builder.require("bufferDeviceAddress", spv::CapabilityPhysicalStorageBufferAddresses);
  }
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    for (const Buffer& buffer : loop::buffers_read(stmt)) {
      if (contains(kernel.outputs, buffer)) append_unique(coherent_, buffer);
    }
  });

  const bool in_storage = layout.scalar_storage == ScalarStorage::StorageBuffer;
  const bool pushed = layout.scalar_storage == ScalarStorage::PushConstants;
  builder.require("maxPerStageDescriptorStorageBuffers", layout.bindings + (in_storage ? 1 : 0));
  if (layout.scalar_bytes == 0) return;
  builder.require(pushed       ? "maxPushConstantsSize"
                  : in_storage ? "maxStorageBufferRange"
                               : "maxUniformBufferRange",
                  layout.scalar_bytes);
  // An array of vectors has the same layout in all three places.
  const Id array = builder.distinct_type(
      spv::OpTypeArray, {builder.vector(4), builder.number(layout.scalar_bytes / 16)});
  const Id block =
      block_of(array, 16, in_storage ? std::optional(spv::DecorationNonWritable) : std::nullopt);
  scalars_ = pushed ? builder.variable(block, scalar_storage_)
                    : bound_variable(block, scalar_storage_, layout.bindings);
}

Id Memory::block_of(Id array, uint32_t stride, std::optional<spv::Decoration> access) {
  const Id block = builder_.distinct_type(spv::OpTypeStruct, {array});
  builder_.annotate(spv::OpDecorate, {array, spv::DecorationArrayStride, stride});
  builder_.annotate(spv::OpDecorate, {block, spv::DecorationBlock});
  builder_.annotate(spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
  if (access) builder_.annotate(spv::OpMemberDecorate, {block, 0, *access});
  return block;
}

Id Memory::bound_variable(Id block, spv::StorageClass storage, uint32_t binding) {
  const Id variable = builder_.variable(block, storage);
  builder_.annotate(spv::OpDecorate, {variable, spv::DecorationDescriptorSet, 0});
  builder_.annotate(spv::OpDecorate, {variable, spv::DecorationBinding, binding});
  return variable;
}

Id Memory::scalar_word(uint32_t position) {
  const Words path = {scalars_, builder_.number(0), builder_.number(position / 16),
                      builder_.number(position / 4 % 4)};
  return read(
      {builder_.value(spv::OpAccessChain, builder_.pointer(scalar_storage_, builder_.word()), path),
       builder_.word(),
       {}});
}

void Memory::allocate(const loop::Allocate& allocation) {
  const Buffer& buffer = allocation.buffer;
  const auto count = product(buffer.shape()).as_integer();
  if (!count || *count > kMaxExtent)
    fail("the scratch %{} has the shape {}, and a GPU needs a small constant one", buffer.name(),
         buffer.shape());
  const bool is_shared = allocation.scope == loop::Scope::Shared;
  const auto [entry, is_new] = scratch_.emplace(
      buffer, Scratch{0, is_shared ? spv::StorageClassWorkgroup : spv::StorageClassFunction});
  if (!is_new) return;
  const int64_t length = std::max<int64_t>(has_quads(buffer) ? ceil_div(*count, 4) : *count, 1);
  const Id element =
      has_quads(buffer) ? builder_.vector(4) : register_type(builder_, buffer.type());
  entry->second.variable = builder_.variable(
      builder_.type(spv::OpTypeArray, {element, builder_.number(length)}), entry->second.storage);
  if (is_shared)
    builder_.require(
        "maxComputeSharedMemorySize",
        shared_bytes_ += round_up(*count * std::max<int64_t>(size_of(buffer.type()), 4), 16));
}

bool Memory::is_scalar_argument(const Buffer& buffer) const {
  return arguments_.contains(buffer) && arguments_.at(buffer).passing() == Passing::Value;
}

bool Memory::has_quads(const Buffer& buffer) const {
  const auto scratch = scratch_.find(buffer);
  return size_of(buffer.type()) == 4 &&
         (scratch != scratch_.end() ? scratch->second.storage == spv::StorageClassWorkgroup
                                    : !is_scalar_argument(buffer));
}

Id Memory::unit_type(int64_t bytes) {
  if (bytes >= 4) return bytes == 4 ? builder_.word() : builder_.vector(bytes / 4);
  builder_.require(fmt::format("storageBuffer{}BitAccess", bytes * 8),
                   bytes == 1 ? spv::CapabilityStorageBuffer8BitAccess
                              : spv::CapabilityStorageBuffer16BitAccess);
  builder_.require(fmt::format("shaderInt{}", bytes * 8),
                   bytes == 1 ? spv::CapabilityInt8 : spv::CapabilityInt16);
  return builder_.type(spv::OpTypeInt, {static_cast<uint32_t>(bytes * 8), 0});
}

/// Without narrow accesses, elements share a word.
int64_t Memory::unit_of(DType type) const {
  const int64_t bits = size_of(type) * 8;
  const bool is_addressable =
      bits >= 32 || (gpu_.has(fmt::format("storageBuffer{}BitAccess", bits)) &&
                     gpu_.has(fmt::format("shaderInt{}", bits)));
  return is_addressable ? size_of(type) : 4;
}

Memory::Pointer Memory::unit_at(const Buffer& buffer, int64_t bytes, Id index) {
  const Id unit = unit_type(bytes);
  if (const auto scratch = scratch_.find(buffer); scratch != scratch_.end()) {
    return {builder_.value(spv::OpAccessChain, builder_.pointer(scratch->second.storage, unit),
                           {scratch->second.variable, index}),
            unit, operands_for(scratch->second)};
  }
  const artifact::Argument& argument = arguments_.at(buffer);
  const bool is_bound = argument.passing() == Passing::Binding;
  const spv::StorageClass storage =
      is_bound ? spv::StorageClassStorageBuffer : spv::StorageClassPhysicalStorageBuffer;
  Id& view = views_[{buffer.serial(), bytes}];
  if (view == 0) {
    std::optional<spv::Decoration> access;
    if (!argument.written()) access = spv::DecorationNonWritable;
    if (contains(coherent_, buffer)) access = spv::DecorationCoherent;
    const Id block =
        block_of(builder_.distinct_type(spv::OpTypeRuntimeArray, {unit}), bytes, access);
    view = is_bound ? bound_variable(block, storage, argument.position())
                    : builder_.pointer(storage, block);
    if (is_bound && access == spv::DecorationCoherent)
      builder_.annotate(spv::OpDecorate, {view, spv::DecorationAliased});
  }
  Id base = view;
  Words alignment;
  if (!is_bound) {
    const Id address = builder_.value(spv::OpCompositeConstruct, builder_.vector(2),
                                      {argument_word(buffer, 0), argument_word(buffer, 1)});
    base = builder_.value(spv::OpBitcast, view, {address});
    alignment = {spv::MemoryAccessAlignedMask, static_cast<uint32_t>(bytes)};
  }
  return {builder_.value(spv::OpAccessChain, builder_.pointer(storage, unit),
                         {base, builder_.number(0), index}),
          unit, alignment};
}

Memory::Pointer Memory::element_of_scratch(const Buffer& buffer, Id index) {
  const Scratch& scratch = scratch_.at(buffer);
  const Id type = has_quads(buffer) ? builder_.word() : register_type(builder_, buffer.type());
  const Words path = has_quads(buffer)
                         ? Words{scratch.variable, with_number(spv::OpShiftRightLogical, index, 2),
                                 with_number(spv::OpBitwiseAnd, index, 3)}
                         : Words{scratch.variable, index};
  return {builder_.value(spv::OpAccessChain, builder_.pointer(scratch.storage, type), path), type,
          operands_for(scratch)};
}

Id Memory::load(const Buffer& buffer, Id index) {
  const DType type = buffer.type();
  const int64_t size = size_of(type);
  if (scratch_.contains(buffer)) {
    const Id element = read(element_of_scratch(buffer, index));
    return has_quads(buffer) ? from_bits(builder_, type, element) : element;
  }
  Id bits = 0;
  if (is_scalar_argument(buffer)) {
    bits = argument_word(buffer, 0);
    if (size == 8)
      bits = builder_.value(spv::OpCompositeConstruct, builder_.vector(2),
                            {bits, argument_word(buffer, 1)});
  } else if (unit_of(type) == size) {
    bits = read(unit_at(buffer, size, index));
    if (size < 4) bits = builder_.value(spv::OpUConvert, builder_.word(), {bits});
  } else {
    const Id shift = with_number(spv::OpIMul, with_number(spv::OpUMod, index, 4 / size), size * 8);
    bits = builder_.value(
        spv::OpShiftRightLogical, builder_.word(),
        {read(unit_at(buffer, 4, with_number(spv::OpUDiv, index, 4 / size))), shift});
  }
  return from_bits(builder_, type, bits);
}

void Memory::store(const Buffer& buffer, Id index, Id value) {
  const DType type = buffer.type();
  const int64_t size = size_of(type);
  if (scratch_.contains(buffer))
    return write(element_of_scratch(buffer, index),
                 has_quads(buffer) ? to_bits(builder_, type, value) : value);
  const Id bits = to_bits(builder_, type, value);
  if (unit_of(type) == size)
    return write(unit_at(buffer, size, index),
                 size < 4 ? builder_.value(spv::OpUConvert, unit_type(size), {bits}) : bits);

  // Other threads write the rest of the word.
  const Id word = builder_.word();
  const Id pointer = unit_at(buffer, 4, with_number(spv::OpUDiv, index, 4 / size)).id;
  const Id shift = with_number(spv::OpIMul, with_number(spv::OpUMod, index, 4 / size), size * 8);
  const Id mask =
      builder_.value(spv::OpShiftLeftLogical, word, {builder_.number((1 << size * 8) - 1), shift});
  const auto atomically = [&](spv::Op op, Id operand) {
    builder_.value(
        op, word,
        {pointer,
         builder_.number(builder_.has_matrices() ? spv::ScopeQueueFamily : spv::ScopeDevice),
         builder_.number(spv::MemorySemanticsMaskNone), operand});
  };
  atomically(spv::OpAtomicAnd, builder_.value(spv::OpNot, word, {mask}));
  atomically(spv::OpAtomicOr, builder_.value(spv::OpShiftLeftLogical, word, {bits, shift}));
}

Id Memory::load_quad(const Buffer& buffer, Id quad) { return read(unit_at(buffer, 16, quad)); }

void Memory::store_quad(const Buffer& buffer, Id quad, Id vector) {
  write(unit_at(buffer, 16, quad), vector);
}

}  // namespace weft::spirv
