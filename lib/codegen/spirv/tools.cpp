#include <spirv-tools/libspirv.hpp>

#include "codegen/spirv/codegen.h"

namespace weft::spirv {

void validate(const std::vector<uint32_t>& words) {
  spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_2);
  std::string messages;
  tools.SetMessageConsumer([&](spv_message_level_t, const char*, const spv_position_t&,
                               const char* message) { messages += message; });
  if (!tools.Validate(words)) fail("invalid SPIR-V: {}", messages);
}

std::string disassemble(const std::vector<uint32_t>& words) {
  std::string text;
  spvtools::SpirvTools(SPV_ENV_VULKAN_1_2).Disassemble(words, &text);
  return text;
}

}  // namespace weft::spirv
