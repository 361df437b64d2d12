find_package(Catch2 3 REQUIRED)

# These need no compiler, so that ThreadSanitizer's build is short.
add_executable(weft-load-tests runtime/load.cpp runtime/thread_pool.cpp)
target_link_libraries(weft-load-tests PRIVATE weft_runtime Catch2::Catch2WithMain)
target_compile_definitions(weft-load-tests PRIVATE WEFT_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/runtime/samples")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz/targets|runtime/load|runtime/thread_pool).cpp$")
add_executable(weft-tests ${sources})
target_include_directories(weft-tests PRIVATE .)
target_link_libraries(weft-tests PRIVATE weft_driver Catch2::Catch2WithMain)

add_library(weft_fuzz_targets OBJECT fuzz/targets.cpp)
target_link_libraries(weft_fuzz_targets PUBLIC weft_cli weft_onnx weft_schedule)
if(WEFT_SANITIZE STREQUAL "address")
  add_executable(weft-fuzz)
  target_link_libraries(weft-fuzz PRIVATE weft_fuzz_targets)
  target_link_options(weft-fuzz PRIVATE -fsanitize=fuzzer -static-libsan)
endif()
