# One library for each folder. Each depends only on those above it, which `tools/dev lint` checks.
function(weft_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  string(REPLACE "/" "_" name ${folder})
  add_library(weft_${name} ${library_type} ${sources})
  set_target_properties(weft_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(weft_${name} PUBLIC ${ARGN})
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/base/artifact_generated.h
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 -o ${generated}/base
          ${CMAKE_CURRENT_SOURCE_DIR}/base/artifact.fbs
  DEPENDS base/artifact.fbs)

# The runtime is shared or static as BUILD_SHARED_LIBS says, and the compiler always static.
weft_library(base fmt::fmt CpuFeatures::cpu_features weft::xxhash)
target_sources(weft_base PRIVATE ${generated}/base/artifact_generated.h)
target_compile_features(weft_base PUBLIC cxx_std_20)
target_include_directories(weft_base PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${CMAKE_CURRENT_SOURCE_DIR}/.>"
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(weft_base SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

weft_library(runtime weft_base dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS}
  "$<BUILD_INTERFACE:Vulkan::Headers;SPIRV-Headers::SPIRV-Headers>")
add_library(weft::runtime ALIAS weft_runtime)
if(WEFT_RUNTIME_ONLY)
  return()
endif()

set(library_type STATIC)
weft_library(arith weft_base $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
weft_library(target weft_runtime)
weft_library(loop weft_arith weft_target)
weft_library(schedule weft_loop)

# LLVM and lld are linked statically and hidden, because Mesa's Vulkan drivers load an LLVM of their
# own and crash on ours. lld's CMake targets would bring in the shared one, hence their files.
llvm_map_components_to_libnames(llvm_libraries ${LLVM_TARGETS_TO_BUILD}
  lto option passes asmparser debuginfodwarf object bitwriter)
weft_library(codegen/llvm weft_loop $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${llvm_libraries})
target_link_options(weft_codegen_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

weft_library(codegen/spirv weft_loop SPIRV-Tools)

weft_library(graph weft_loop)
weft_library(onnx weft_graph)
target_link_libraries(weft_onnx PRIVATE ONNX::onnx protobuf::libprotobuf)
weft_library(driver weft_graph weft_schedule weft_codegen_llvm weft_codegen_spirv)

add_library(weft_compiler INTERFACE)
set_target_properties(weft_compiler PROPERTIES EXPORT_NAME compiler)
target_link_libraries(weft_compiler INTERFACE weft_driver weft_onnx)
target_include_directories(weft_compiler INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/weft/internal>)
add_library(weft::compiler ALIAS weft_compiler)
