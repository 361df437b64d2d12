#include "codegen/spirv/builder.h"

#include <cstring>

namespace weft::spirv {
namespace {

constexpr uint32_t kVersion15 = 0x00010500;

Words string_literal(std::string_view text) {
  Words words(text.size() / 4 + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

Builder::Builder(bool keeps_special_floats, bool has_matrices)
    : keeps_special_floats_(keeps_special_floats),
      has_matrices_(has_matrices),
      capabilities_{spv::CapabilityShader} {
  if (!has_matrices) return;
  require("vulkanMemoryModel", spv::CapabilityVulkanMemoryModel);
  require("cooperativeMatrix", spv::CapabilityCooperativeMatrixKHR);
  require("computeFullSubgroups", spv::CapabilityGroupNonUniform);
  add_extension("SPV_KHR_cooperative_matrix");
}

void Builder::append(Words& section, spv::Op op, const Words& operands) {
  if (operands.size() >= 0xffff) fail("the kernel is too large for SPIR-V");
  section.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

void Builder::require(std::string_view feature, spv::Capability capability) {
  needs_.raise(feature, 1);
  capabilities_.insert(capability);
}

Id Builder::type(spv::Op op, const Words& operands) {
  Id& id = interned_[concatenated({op}, operands)];
  if (id == 0) id = distinct_type(op, operands);
  return id;
}

Id Builder::distinct_type(spv::Op op, const Words& operands) {
  append(globals_, op, concatenated({next_id_}, operands));
  return next_id_++;
}

Id Builder::constant(spv::Op op, Id type, const Words& literal) {
  Id& id = interned_[concatenated({op, type}, literal)];
  if (id == 0) append(globals_, op, concatenated({type, id = next_id_++}, literal));
  return id;
}

Id Builder::variable(Id pointee, spv::StorageClass storage) {
  const bool is_local = storage == spv::StorageClassFunction;
  const Id type = pointer(storage, pointee);
  append(is_local ? locals_ : globals_, spv::OpVariable, {type, next_id_, storage});
  if (!is_local) interface_.push_back(next_id_);
  return next_id_++;
}

Id Builder::builtin(spv::BuiltIn which, std::optional<uint32_t> component) {
  const Id type = component ? vector(3) : word();
  Id& input = builtins_[which];
  if (input == 0) {
    input = variable(type, spv::StorageClassInput);
    annotate(spv::OpDecorate, {input, spv::DecorationBuiltIn, which});
  }
  const Id whole = value(spv::OpLoad, type, {input});
  return component ? value(spv::OpCompositeExtract, word(), {whole, *component}) : whole;
}

Id Builder::value(spv::Op op, Id type, const Words& operands) {
  statement(op, concatenated({type, next_id_}, operands));
  return next_id_++;
}

Id Builder::extended(GLSLstd450 function, Id type, const Words& operands) {
  return value(spv::OpExtInst, type, concatenated({standard_, function}, operands));
}

void Builder::start_block(Id label) {
  statement(spv::OpLabel, {label});
  block_ = label;
}

void Builder::if_then(Id condition, const std::function<void()>& body) {
  const Id then = next_id_++;
  const Id merge = next_id_++;
  statement(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  statement(spv::OpBranchConditional, {condition, then, merge});
  start_block(then);
  body();
  statement(spv::OpBranch, {merge});
  start_block(merge);
}

void Builder::loop(Id extent, const std::function<void(Id)>& body) {
  const Id before = block_;
  const Id header = next_id_++;
  const Id inside = next_id_++;
  const Id latch = next_id_++;
  const Id merge = next_id_++;
  const Id next = next_id_++;
  statement(spv::OpBranch, {header});
  start_block(header);
  const Id index = value(spv::OpPhi, word(), {number(0), before, next, latch});
  // A step of matrices is long already, and fetching more code takes as long as running it.
  const Id continues = value(spv::OpSLessThan, boolean(), {index, extent});
  statement(
      spv::OpLoopMerge,
      {merge, latch, has_matrices_ ? spv::LoopControlDontUnrollMask : spv::LoopControlMaskNone});
  statement(spv::OpBranchConditional, {continues, inside, merge});
  start_block(inside);
  body(index);
  statement(spv::OpBranch, {latch});
  start_block(latch);
  statement(spv::OpIAdd, {word(), next, index, number(1)});
  statement(spv::OpBranch, {header});
  start_block(merge);
}

void Builder::barrier(bool all_memory) {
  uint32_t semantics =
      spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsWorkgroupMemoryMask;
  if (has_matrices_)
    semantics |= spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
  if (all_memory) semantics |= spv::MemorySemanticsUniformMemoryMask;
  statement(spv::OpControlBarrier,
            {number(spv::ScopeWorkgroup), number(spv::ScopeWorkgroup), number(semantics)});
}

Words Builder::finish(const Dim3& workgroup) {
  if (keeps_special_floats_) require("shaderSignedZeroInfNanPreserveFloat32", 1);
  require("maxComputeWorkGroupInvocations", workgroup.volume());
  for (size_t axis = 0; axis < 3; ++axis)
    require(fmt::format("maxComputeWorkGroupSize.{}", kAxisNames[axis]), workgroup[axis]);
  const Id nothing = type(spv::OpTypeVoid);
  const Id signature = type(spv::OpTypeFunction, {nothing});
  const Id main = next_id_++;

  Words module = {spv::MagicNumber, kVersion15, 0, next_id_, 0};
  for (const spv::Capability capability : capabilities_)
    append(module, spv::OpCapability, {capability});
  for (const std::string& name : extensions_)
    append(module, spv::OpExtension, string_literal(name));
  append(module, spv::OpExtInstImport, concatenated({standard_}, string_literal("GLSL.std.450")));
  const bool has_addresses = capabilities_.contains(spv::CapabilityPhysicalStorageBufferAddresses);
  append(module, spv::OpMemoryModel,
         {has_addresses ? spv::AddressingModelPhysicalStorageBuffer64 : spv::AddressingModelLogical,
          has_matrices_ ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  append(module, spv::OpEntryPoint,
         concatenated(concatenated({spv::ExecutionModelGLCompute, main}, string_literal("main")),
                      interface_));
  append(module, spv::OpExecutionMode,
         {main, spv::ExecutionModeLocalSize, static_cast<uint32_t>(workgroup.x),
          static_cast<uint32_t>(workgroup.y), static_cast<uint32_t>(workgroup.z)});

  module = concatenated(concatenated(std::move(module), annotations_), globals_);
  append(module, spv::OpFunction, {nothing, main, spv::FunctionControlMaskNone, signature});
  append(module, spv::OpLabel, {entry_});
  module = concatenated(concatenated(std::move(module), locals_), code_);
  append(module, spv::OpReturn, {});
  append(module, spv::OpFunctionEnd, {});
  return module;
}

}  // namespace weft::spirv
