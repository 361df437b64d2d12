#include "base/artifact.h"

#include <sys/utsname.h>
#include <xxhash.h>

#include "base/support.h"

namespace weft::artifact {
namespace {

Bytes checked(Bytes bytes, uint64_t checksum) {
  if (XXH3_64bits(bytes.data(), bytes.size()) != checksum) {
    fail("the file is damaged: a checksum does not match");
  }
  return bytes;
}

int64_t apply(Opcode opcode, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  switch (opcode) {
    case Opcode::Add: overflow = __builtin_add_overflow(a, b, &result); break;
    case Opcode::Sub: overflow = __builtin_sub_overflow(a, b, &result); break;
    case Opcode::Mul: overflow = __builtin_mul_overflow(a, b, &result); break;
    case Opcode::Div: return floor_div(a, b);
    case Opcode::Mod: return floor_mod(a, b);
    case Opcode::Min: return std::min(a, b);
    case Opcode::Max: return std::max(a, b);
    case Opcode::Eq: return a == b ? 1 : 0;
    case Opcode::Ne: return a != b ? 1 : 0;
    case Opcode::Lt: return a < b ? 1 : 0;
    case Opcode::Le: return a <= b ? 1 : 0;
    case Opcode::And: return a & b;
    case Opcode::Or: return a | b;
    case Opcode::Xor: return a ^ b;
    default: fail("unknown shape instruction {}", static_cast<int>(opcode));
  }
  if (overflow) fail("the inputs are too large: a tensor's size overflows 64 bits");
  return result;
}

}  // namespace

std::string symbol_of_kernel(size_t number) { return fmt::format("weft_kernel_{}", number); }

std::string host_architecture() {
  utsname system{};
  uname(&system);
  return system.machine;
}

bool is_artifact(const Bytes& file) { return file.view().starts_with(kMagic); }

Reader::Reader(Bytes file) : file_(std::move(file)) {
  if (!is_artifact(file_)) fail("not a Weft artifact; make one with 'weft compile'");
  Preamble preamble{};
  std::memcpy(&preamble, file_.slice(0, sizeof preamble).data(), sizeof preamble);
  if (preamble.version != kVersion) {
    fail("the artifact has format version {}, and this runtime reads version {}{}",
         preamble.version, kVersion, preamble.version > kVersion ? "; use a newer runtime" : "");
  }
  const Bytes bytes =
      checked(file_.slice(sizeof preamble, preamble.header_size), preamble.header_checksum);
  // Two levels for each nested function. Only tables that are shared could outnumber the words.
  const flatbuffers::Verifier::Options limits{.max_depth = 128,
                                              .max_tables = preamble.header_size / 4};
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 limits);
  if (!VerifyHeaderBuffer(verifier)) fail("the file is damaged: its header is malformed");
  header_ = GetHeader(bytes.data());
  verify(*header_);
  sections_start_ = round_up(int64_t{sizeof preamble} + preamble.header_size, kPageSize);
}

Bytes Reader::section(const Section& section) const {
  return checked(file_.slice(sections_start_ + section.offset(), section.size()),
                 section.checksum());
}

std::vector<const Launch*> launches_of(const Function& function) {
  std::vector<const Launch*> launches;
  for (uint32_t step = 0; step < function.steps()->size(); ++step) {
    if (const auto* launch = step_as<Launch>(function, step)) launches.push_back(launch);
    const auto* enter = step_as<Enter>(function, step);
    if (enter != nullptr) launches = concatenated(launches, launches_of(*enter->function()));
    if (enter != nullptr && enter->otherwise() != nullptr)
      launches = concatenated(launches, launches_of(*enter->otherwise()));
  }
  return launches;
}

void run_shape_program(const Function& function, const ShapeSources& sources,
                       std::span<const int64_t> measured, std::vector<int64_t>& registers) {
  registers.clear();
  for (const Instruction* instruction : *function.shape_program()) {
    const int64_t a = instruction->a();
    const uint32_t b = instruction->b();
    int64_t value = 0;
    switch (instruction->opcode()) {
      case Opcode::Constant: value = a; break;
      case Opcode::InputExtent: value = sources.inputs[a][b]; break;
      case Opcode::CacheLength: value = sources.cache_length; break;
      case Opcode::Measured: value = a < std::ssize(measured) ? measured[a] : 0; break;
      case Opcode::Outer: value = sources.outer[a]; break;
      case Opcode::Select: value = registers[registers[a] != 0 ? b : instruction->c()]; break;
      default: value = apply(instruction->opcode(), registers[a], registers[b]);
    }
    registers.push_back(value);
  }
}

}  // namespace weft::artifact
