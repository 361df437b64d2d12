# What `cmake --install` and CPack deliver.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Weft)
set(internal_headers ${CMAKE_INSTALL_INCLUDEDIR}/weft/internal)

install(TARGETS weft_base weft_runtime EXPORT WeftRuntime)
install(EXPORT WeftRuntime NAMESPACE weft:: DESTINATION ${package_folder})
install(TARGETS weft-run RUNTIME_DEPENDENCY_SET needed)
if(WEFT_RUNTIME_ONLY)
  install(DIRECTORY include/weft TYPE INCLUDE PATTERN compiler.h EXCLUDE)
else()
  install(TARGETS weft_arith weft_target weft_loop weft_schedule weft_codegen_llvm
    weft_codegen_spirv weft_graph weft_onnx weft_driver weft_compiler EXPORT WeftCompiler)
  install(EXPORT WeftCompiler NAMESPACE weft:: DESTINATION ${package_folder})
  install(TARGETS weft RUNTIME_DEPENDENCY_SET needed)
  install(DIRECTORY include/weft TYPE INCLUDE)
  install(DIRECTORY lib/ ${PROJECT_BINARY_DIR}/generated/ DESTINATION ${internal_headers}
    FILES_MATCHING PATTERN *.h)
endif()

# Libraries that are not the system's own travel with the programs.
install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${private_libraries}
  POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/"
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so" "^libweft_")

configure_package_config_file(cmake/WeftConfig.cmake.in WeftConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/WeftConfig.cmake ${PROJECT_BINARY_DIR}/WeftConfigVersion.cmake
  cmake/RuntimeDependencies.cmake cmake/CompilerDependencies.cmake DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
include(CPack)
