cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(CMakeDependentOption)
option(WEFT_RUNTIME_ONLY "Leave out the compiler, and with it LLVM and ONNX" OFF)
cmake_dependent_option(WEFT_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL}
  "NOT WEFT_RUNTIME_ONLY" OFF)
set(WEFT_SANITIZE "" CACHE STRING "address (with undefined behaviour, and the fuzzer) or thread")

add_compile_options(-Wall -Wextra)
if(WEFT_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(WEFT_SANITIZE STREQUAL "address")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function
    -fno-sanitize-recover=all)
  # A static runtime's malloc would be hidden from shared libraries, along with LLVM's symbols.
  add_link_options(-fsanitize=address,undefined -shared-libsan -frtlib-add-rpath)
endif()

include(cmake/RuntimeDependencies.cmake)
if(NOT WEFT_RUNTIME_ONLY)
  include(cmake/CompilerDependencies.cmake)
endif()
find_package(CLI11 REQUIRED)
find_package(flatbuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SPIRV-Headers REQUIRED)
find_package(VulkanHeaders REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

include(GNUInstallDirs)
# Programs look for their libraries beside them first. The search path is the same before they are
# installed, since CMake would pad another with empty entries, which mean the current folder.
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/weft)
file(RELATIVE_PATH from_programs /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN/${from_programs} $ORIGIN/${from_programs}/weft $ORIGIN $ORIGIN/weft)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_subdirectory(lib)
add_subdirectory(tools/cli)
if(WEFT_TESTS)
  add_subdirectory(examples)
  add_subdirectory(test)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()
