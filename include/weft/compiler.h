/// The compiler as a library: build a graph, run passes on it, schedule its kernels and compile it.
/// docs/api.md is the guide, and each header below the reference for its part.
#pragma once

#include "driver/kernels.h"
#include "driver/pipeline.h"
#include "graph/ops.h"
#include "graph/passes/passes.h"
#include "graph/text.h"
#include "loop/interpreter.h"
#include "loop/passes/passes.h"
#include "loop/text.h"
#include "onnx/import.h"
#include "schedule/trace.h"
#include "target/gpu.h"
#include "weft/runtime.h"
