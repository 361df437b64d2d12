# One library for each folder. Each depends only on those above it.
function(weft_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  string(REPLACE "/" "_" name weft_${folder})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/base/artifact_generated.h
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 -o ${generated}/base
          ${CMAKE_CURRENT_SOURCE_DIR}/base/artifact.fbs
  DEPENDS base/artifact.fbs)

weft_library(base fmt::fmt CpuFeatures::cpu_features ${XXHASH_LIBRARY})
target_sources(weft_base PRIVATE ${generated}/base/artifact_generated.h)
target_include_directories(weft_base PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(weft_base SYSTEM PUBLIC ${generated})

weft_library(runtime weft_base Threads::Threads Vulkan::Headers SPIRV-Headers::SPIRV-Headers
  ${CMAKE_DL_LIBS})
weft_library(arith weft_base nlohmann_json::nlohmann_json)
weft_library(target weft_runtime)
weft_library(loop weft_arith weft_target)
weft_library(schedule weft_loop)

# LLVM and lld are linked statically and hidden, because Mesa's Vulkan drivers load an LLVM of their
# own and crash on ours. lld's CMake targets would bring in the shared one, hence their files.
llvm_map_components_to_libnames(llvm_libraries
  ${LLVM_TARGETS_TO_BUILD} lto option passes asmparser debuginfodwarf object bitwriter)
weft_library(codegen/llvm weft_loop $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${llvm_libraries})
target_link_options(weft_codegen_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

weft_library(codegen/spirv weft_loop SPIRV-Headers::SPIRV-Headers SPIRV-Tools)

weft_library(graph weft_loop)
weft_library(onnx weft_graph)
target_link_libraries(weft_onnx PRIVATE ONNX::onnx protobuf::libprotobuf)
weft_library(driver weft_graph weft_schedule weft_codegen_llvm weft_codegen_spirv)

add_library(weft_compiler INTERFACE)
target_link_libraries(weft_compiler INTERFACE weft_driver weft_onnx)
add_library(weft::compiler ALIAS weft_compiler)
add_library(weft::runtime ALIAS weft_runtime)
