add_library(weft_cli STATIC bench.cpp devices.cpp numpy.cpp program.cpp progress.cpp run.cpp)
target_include_directories(weft_cli PUBLIC ..)
target_compile_definitions(weft_cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_cli PUBLIC weft_runtime CLI11::CLI11 nlohmann_json::nlohmann_json ${ZIP_LIBRARY})

add_executable(weft-run weft_run.cpp)
target_link_libraries(weft-run PRIVATE weft_cli)

if(NOT WEFT_RUNTIME_ONLY)
  add_executable(weft weft.cpp compile.cpp inspect.cpp interpret.cpp opt.cpp tune.cpp)
  target_link_libraries(weft PRIVATE weft_cli weft::compiler)
endif()
