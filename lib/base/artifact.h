/// What compiler and runtime agree on: the layout of a .weft file and the CPU kernel interface.
#pragma once

#include "base/artifact_generated.h"
#include "base/bytes.h"

namespace weft::artifact {

constexpr std::string_view kMagic = "\x89WEFT\r\n\x1a";
constexpr uint32_t kVersion = 1;
constexpr int64_t kPageSize = 4096;
constexpr int64_t kTensorAlignment = 64;
/// The most that a Vulkan device may ask of a descriptor's offset.
constexpr int64_t kGpuAlignment = 256;

/// The start of the file. The header follows it.
struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t header_size;
  uint64_t header_checksum;
};

/// Runs tasks [begin, end) of a launch. `arguments` holds buffer addresses, then scalars.
/// `scratch` is the calling thread's own. Sets `*bad_index` on an index that is out of range.
using CpuKernel = void (*)(const int64_t* arguments, int64_t begin, int64_t end, void* scratch,
                           int32_t* bad_index);

std::string symbol_of_kernel(size_t number);

/// The machine that this program was built for, as `uname -m` names it.
std::string host_architecture();

bool is_artifact(const Bytes& file);

/// Refuses a header in which a register, device, slot or kernel is out of range.
void verify(const Header& header);

/// An artifact whose header has been checked.
class Reader {
 public:
  explicit Reader(Bytes file);

  const Header& header() const { return *header_; }
  /// Refuses a section that is cut short or fails its checksum.
  Bytes section(const Section& section) const;

 private:
  Bytes file_;
  const Header* header_;
  uint64_t sections_start_;
};

/// Null if the step is of another kind.
template <class Kind>
const Kind* step_as(const Function& function, uint32_t step) {
  return function.steps_type()->Get(step) == StepTraits<Kind>::enum_value
             ? function.steps()->GetAs<Kind>(step)
             : nullptr;
}

/// Those in branches and loops too.
std::vector<const Launch*> launches_of(const Function& function);

/// Where a shape program's symbols come from.
struct ShapeSources {
  std::span<const std::span<const int64_t>> inputs{};
  std::span<const int64_t> outer{};  // The registers of the function that entered this one.
  int64_t cache_length = 0;
};

/// Sets every register. Throws if a value overflows.
void run_shape_program(const Function& function, const ShapeSources& sources,
                       std::span<const int64_t> measured, std::vector<int64_t>& registers);

}  // namespace weft::artifact
