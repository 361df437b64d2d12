/// Checks that the numbers in a header name things that exist.
#include "base/artifact.h"
#include "base/support.h"

namespace weft::artifact {
namespace {

void require(bool condition, std::string_view what) {
  if (!condition) fail("the file is damaged: its header has an invalid {}", what);
}

/// FlatBuffers' own verifier aligns a vector's length, and not what follows it.
template <class Vector>
const Vector& aligned(const Vector* items) {
  require(items->size() == 0 || reinterpret_cast<uintptr_t>(items->Data()) % 8 == 0, "alignment");
  return *items;
}

class FunctionVerifier {
 public:
  FunctionVerifier(const Header& header, const Function& function)
      : header_(header), function_(function) {}

  /// `outer` is null for a function that gets its extents from its inputs.
  void run(const Function* outer) const {
    uint32_t number = 0;
    for (const Instruction* instruction : aligned(function_.shape_program()))
      check(*instruction, number++, outer);
    for (const auto* tensors : {function_.inputs(), function_.outputs()}) {
      for (const Tensor* tensor : *tensors) {
        require(tensor->type() <= static_cast<uint8_t>(DType::F64), "element type");
        for (const Extent* extent : *tensor->shape()) check_register(extent->value());
        check(*tensor->address());
      }
    }
    for (const Check* condition : *function_.checks()) check_register(condition->condition());
    for (const uint32_t bytes : *function_.arena_bytes()) check_register(bytes);
    const uint32_t arenas = function_.arena_bytes()->size();
    require(arenas > 0 && arenas <= header_.devices()->size(), "list of arenas");
    for (uint32_t index = 0; index < cache_count(); ++index) {
      const Cache& cache = *function_.caches()->Get(index);
      for (const uint32_t used : {cache.bytes(), cache.row_bytes(), function_.next_cache_length()})
        check_register(used);
      check_device(cache.device());
    }
    for (uint32_t step = 0; step < function_.steps()->size(); ++step) check_step(step);
  }

 private:
  uint32_t cache_count() const {
    return function_.caches() != nullptr ? function_.caches()->size() : 0;
  }
  void check_register(uint64_t number) const {
    require(number < function_.shape_program()->size(), "register");
  }
  void check_device(uint8_t number) const { require(number < header_.devices()->size(), "device"); }

  void check(const Instruction& instruction, uint32_t own, const Function* outer) const {
    const auto a = static_cast<uint64_t>(instruction.a());
    const auto& inputs = *function_.inputs();
    bool is_valid = instruction.opcode() <= Opcode::MAX;
    if (instruction.opcode() == Opcode::InputExtent) {
      is_valid =
          outer == nullptr && a < inputs.size() && instruction.b() < inputs.Get(a)->shape()->size();
    } else if (instruction.opcode() == Opcode::Outer) {
      is_valid = outer != nullptr && a < outer->shape_program()->size();
    } else if (instruction.opcode() == Opcode::Measured) {
      is_valid = instruction.a() >= 0;
    } else if (instruction.opcode() >= Opcode::Add && instruction.opcode() <= Opcode::Select) {
      is_valid = std::max<uint64_t>({a, instruction.b(), instruction.c()}) < own;
    }
    require(is_valid, "shape instruction");
  }

  void check(const Address& address) const {
    check_register(address.bytes());
    check_device(address.device());
    switch (address.space()) {
      case Space::Input: return require(address.index() < function_.inputs()->size(), "input");
      case Space::Slot: return require(address.index() < header_.slots()->size(), "slot");
      case Space::Weights:
        return require(
            address.index() <= header_.devices()->Get(address.device())->weights()->size(),
            "weight");
      case Space::Arena:
        require(address.number() <= function_.inputs()->size() + function_.outputs()->size(),
                "tensor");
        return check_register(address.index());
      case Space::Cache:
        require(address.number() < cache_count(), "cache");
        return check_register(address.index());
    }
    require(false, "address");
  }

  void check(const Launch& launch) const {
    check_device(launch.device());
    require(launch.kernel() < header_.kernels()->size() && launch.grid()->size() == 3, "launch");
    const Kernel& kernel = *header_.kernels()->Get(launch.kernel());
    require(
        launch.device() == 0 || (kernel.spirv() != nullptr && kernel.layout() != nullptr &&
                                 kernel.layout()->buffers()->size() == launch.buffers()->size() &&
                                 kernel.layout()->scalars()->size() == launch.scalars()->size()),
        "shader");
    for (const Address* buffer : aligned(launch.buffers())) check(*buffer);
    for (const auto* registers : {launch.scalars(), launch.grid()}) {
      for (const uint32_t number : *registers) check_register(number);
    }
    check_register(launch.scratch_bytes());
    check_register(launch.operations());
  }

  void check_step(uint32_t step) const {
    if (const auto* launch = step_as<Launch>(function_, step)) return check(*launch);
    if (const auto* measure = step_as<Measure>(function_, step)) return check(*measure->count());
    if (const auto* copy = step_as<Copy>(function_, step)) {
      require(copy->output() < static_cast<int64_t>(function_.outputs()->size()), "output");
      check(*copy->from());
      return check(*copy->to());
    }
    const auto* enter = step_as<Enter>(function_, step);
    require(enter != nullptr && enter->arguments()->size() > 0, "step");
    for (const auto* addresses : {enter->arguments(), enter->results()}) {
      for (const Address* address : aligned(addresses)) check(*address);
    }
    for (const Function* inner : {enter->function(), enter->otherwise()}) {
      if (inner != nullptr) FunctionVerifier(header_, *inner).run(&function_);
    }
  }

  const Header& header_;
  const Function& function_;
};

}  // namespace

void verify(const Header& header) {
  require(header.devices()->size() > 0 &&
              header.main()->arena_bytes()->size() == header.devices()->size(),
          "list of devices");
  for (const Slot* slot : *header.slots()) {
    require(slot->type() <= static_cast<uint8_t>(DType::F64), "element type");
    aligned(slot->shape());
    for (const uint8_t device : *slot->devices())
      require(device < header.devices()->size(), "device");
  }
  FunctionVerifier(header, *header.main()).run(nullptr);
  for (const Repacking* repacking : *header.repackings()) {
    FunctionVerifier(header, *repacking->function()).run(nullptr);
    for (const Address* input : aligned(repacking->inputs()))
      require(input->space() == Space::Weights || input->index() < header.slots()->size(), "slot");
    for (const uint32_t slot : *repacking->outputs())
      require(slot < header.slots()->size(), "slot");
  }
}

}  // namespace weft::artifact
