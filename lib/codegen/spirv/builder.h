/// Assembles one SPIR-V compute shader. Knows nothing of the loop IR.
#pragma once

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp>

#include <set>

#include "base/gpu_capabilities.h"

namespace weft::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

class Builder {
 public:
  /// `keeps_special_floats` requires a device that the runtime can ask to keep NaN and infinities.
  /// `has_matrices` brings in Vulkan's memory model, which cooperative matrices need.
  explicit Builder(bool keeps_special_floats, bool has_matrices = false);

  bool has_matrices() const { return has_matrices_; }
  void add_extension(std::string_view name) { extensions_.emplace(name); }
  /// The memory operands for a load or store that other threads must see.
  Words between_threads() const {
    return has_matrices_ ? Words{spv::MemoryAccessNonPrivatePointerMask} : Words();
  }
  bool keeps_special_floats() const { return keeps_special_floats_; }

  /// The device must have at least this much of a limit or feature.
  void require(std::string_view name, int64_t amount) { needs_.raise(name, amount); }
  void require(std::string_view feature, spv::Capability capability);
  const GpuCapabilities& needs() const { return needs_; }

  /// Equal types and constants have the same id.
  Id type(spv::Op op, const Words& operands = {});
  Id boolean() { return type(spv::OpTypeBool); }
  Id word() { return type(spv::OpTypeInt, {32, 0}); }
  Id vector(uint32_t length) { return type(spv::OpTypeVector, {word(), length}); }
  Id pointer(spv::StorageClass storage, Id pointee) {
    return type(spv::OpTypePointer, {storage, pointee});
  }
  /// A new type, which may get decorations of its own.
  Id distinct_type(spv::Op op, const Words& operands);
  Id constant(spv::Op op, Id type, const Words& literal = {});
  Id number(uint32_t value) { return constant(spv::OpConstant, word(), {value}); }

  Id variable(Id pointee, spv::StorageClass storage);
  /// The value of a built-in that is one word, or of one component of a vector of three.
  Id builtin(spv::BuiltIn which, std::optional<uint32_t> component = std::nullopt);
  void annotate(spv::Op op, const Words& operands) { append(annotations_, op, operands); }

  /// Instructions with and without a result.
  Id value(spv::Op op, Id type, const Words& operands);
  Id extended(GLSLstd450 function, Id type, const Words& operands);
  void statement(spv::Op op, const Words& operands = {}) { append(code_, op, operands); }

  void if_then(Id condition, const std::function<void()>& body);
  /// Runs body(index) for each index below the signed word `extent`.
  void loop(Id extent, const std::function<void(Id)>& body);
  /// With `all_memory`, buffers are ordered too, and not just shared memory.
  void barrier(bool all_memory);

  Words finish(const Dim3& workgroup);

 private:
  static void append(Words& section, spv::Op op, const Words& operands);
  void start_block(Id label);

  bool keeps_special_floats_;
  bool has_matrices_;
  std::set<std::string> extensions_;
  Id next_id_ = 1;
  Id standard_ = next_id_++;
  Id entry_ = next_id_++;
  Id block_ = entry_;
  GpuCapabilities needs_;
  std::set<spv::Capability> capabilities_;
  std::map<Words, Id> interned_;
  std::map<spv::BuiltIn, Id> builtins_;
  Words interface_;
  Words annotations_;
  Words globals_;
  Words locals_;
  Words code_;
};

}  // namespace weft::spirv
