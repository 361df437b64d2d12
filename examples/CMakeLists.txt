foreach(name two_layers lowering)
  add_executable(example-${name} api/${name}.cpp)
  target_link_libraries(example-${name} PRIVATE weft::compiler)
endforeach()

add_executable(example-generate generate/generate.cpp)
target_link_libraries(example-generate PRIVATE weft::runtime)

add_executable(example-classify c/classify.c)
target_link_libraries(example-classify PRIVATE weft::runtime)
