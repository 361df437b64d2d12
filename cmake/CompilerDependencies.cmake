# What a program that links weft::compiler needs as well. WeftConfig.cmake includes this too.
find_package(LLVM 21.1 REQUIRED)
find_package(LLD REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX REQUIRED)
find_package(SPIRV-Tools REQUIRED)
