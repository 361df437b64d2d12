#pragma once

#include "driver/device_table.h"
#include "driver/kernels.h"

namespace weft::driver {

/// Turns a function of constants, views, copies and kernel calls into the steps that run it.
flatbuffers::Offset<artifact::Function> write_host_program(flatbuffers::FlatBufferBuilder& builder,
                                                           const graph::Module& module,
                                                           const graph::Function& function,
                                                           const CompiledKernels& kernels,
                                                           DeviceTable& devices);

}  // namespace weft::driver
