/// The passes that take a scheduled kernel to what a back end translates, in the order they run.
#pragma once

#include "loop/ir.h"

namespace weft::loop {

/// Turns blocks into stores. A reduction starts from its identity before its outermost loop.
///
///   for k < 8 reduces {                         %s[] = 0.0
///     block %s at [k] = reduce add ...    =>    for k < 8 reduces { %s[] = %s[] + %x[k] }
///   }
void lower_blocks(Kernel& kernel);

/// Simplifies every expression, and removes decided branches and loops of one or no iteration.
void simplify_kernel(Kernel& kernel);

/// Gives extent 1 to each scratch axis whose index is fixed for the buffer's lifetime.
///
///   for i < 64 { allocate %t: f32[64, 16] ... %t[i, j] }    =>    %t: f32[1, 16] ... %t[0, j]
void update_buffer_axes(Kernel& kernel);

/// Shrinks each scratch axis to the region that is touched, and rebases its indices. In doubt, an
/// axis stays as it is.
///
///   allocate %t: f32[128] ... %t[o * 8 + i], i < 8    =>    %t: f32[8] ... %t[i]
void resize_buffers(Kernel& kernel);

/// Turns tile operations into unrolled vector loops, unless the target has a matrix unit for them.
void lower_tiles(Kernel& kernel, const Target& target);

/// Copies the body of each unrolled loop. Iterations that may be past the extent get a guard.
void unroll_loops(Kernel& kernel);

/// Gives every buffer one axis.
///
///   %x: f32[4, 8] ... %x[i, j]    =>    %x: f32[32] ... %x[i * 8 + j]
void flatten_buffers(Kernel& kernel);

/// Drops a tile load that brings in what the tile already holds.
void reuse_tiles(Kernel& kernel);

/// Applies expand_math to every expression.
void expand_kernel_math(Kernel& kernel);

}  // namespace weft::loop
