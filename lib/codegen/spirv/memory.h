#pragma once

#include "codegen/spirv/codegen.h"
#include "codegen/spirv/operations.h"

namespace weft::spirv {

/// Reads and writes a kernel's arguments and scratch. Indices are words, and count elements.
class Memory {
 public:
  Memory(Builder& builder, const loop::Kernel& kernel, const Layout& layout,
         const GpuCapabilities& gpu);

  void allocate(const loop::Allocate& allocation);
  /// Whether threads pass values to each other through an output.
  bool shares_outputs() const { return !coherent_.empty(); }

  Id load(const Buffer& buffer, Id index);
  void store(const Buffer& buffer, Id index, Id value);

  /// Four aligned 32-bit elements at once, as a vector of words. `quad` counts in fours.
  bool has_quads(const Buffer& buffer) const;
  Id load_quad(const Buffer& buffer, Id quad);
  void store_quad(const Buffer& buffer, Id quad, Id vector);

  /// A pointer to one, in shared memory.
  Id quad_pointer(const Buffer& buffer, Id quad) { return unit_at(buffer, 16, quad).id; }

  bool is_scalar_argument(const Buffer& buffer) const;
  /// One word of a scalar argument.
  Id argument_word(const Buffer& buffer, uint32_t word) {
    return scalar_word(arguments_.at(buffer).position() + 4 * word);
  }
  Id symbol(size_t index) { return scalar_word(layout_.scalars.at(index).position()); }
  void report_bad_index() { store(status_, builder_.number(0), builder_.number(1)); }

 private:
  struct Scratch {
    Id variable;
    spv::StorageClass storage;
  };
  /// An element in a buffer that is seen as units of some size.
  struct Pointer {
    Id id;
    Id type;
    Words alignment;
  };

  Words operands_for(const Scratch& scratch) const {
    return scratch.storage == spv::StorageClassWorkgroup ? builder_.between_threads() : Words();
  }
  Id scalar_word(uint32_t position);
  Id block_of(Id array, uint32_t stride, std::optional<spv::Decoration> access);
  Id bound_variable(Id block, spv::StorageClass storage, uint32_t binding);
  Id unit_type(int64_t bytes);
  int64_t unit_of(DType type) const;
  Pointer unit_at(const Buffer& buffer, int64_t bytes, Id index);
  Pointer element_of_scratch(const Buffer& buffer, Id index);
  Id read(const Pointer& pointer) {
    return builder_.value(spv::OpLoad, pointer.type, concatenated({pointer.id}, pointer.alignment));
  }
  void write(const Pointer& pointer, Id value) {
    builder_.statement(spv::OpStore, concatenated({pointer.id, value}, pointer.alignment));
  }
  Id with_number(spv::Op op, Id x, uint32_t number) {
    return builder_.value(op, builder_.word(), {x, builder_.number(number)});
  }

  Builder& builder_;
  const Layout& layout_;
  const GpuCapabilities& gpu_;
  const Buffer status_{"status", DType::U32, {1}};
  std::unordered_map<Buffer, artifact::Argument> arguments_;
  std::unordered_map<Buffer, Scratch> scratch_;
  std::vector<Buffer> coherent_;
  std::map<std::pair<uint64_t, int64_t>, Id>
      views_;  // By buffer and unit: a variable, or a pointer type.
  Id scalars_ = 0;
  spv::StorageClass scalar_storage_;
  int64_t shared_bytes_ = 0;
};

}  // namespace weft::spirv
