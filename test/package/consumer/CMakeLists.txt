# A user's project. With WEFT_GIT it fetches Weft, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(WEFT_GIT)
  include(FetchContent)
  FetchContent_Declare(Weft GIT_REPOSITORY ${WEFT_GIT} GIT_TAG ${WEFT_COMMIT})
  FetchContent_MakeAvailable(Weft)
else()
  find_package(Weft 0.1 REQUIRED ${WEFT_COMPONENTS})
endif()

add_executable(classify ${EXAMPLES}/c/classify.c)
target_link_libraries(classify PRIVATE weft::runtime)
if(TARGET weft::compiler)
  add_executable(two_layers ${EXAMPLES}/api/two_layers.cpp)
  target_link_libraries(two_layers PRIVATE weft::compiler)
endif()
