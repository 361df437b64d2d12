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

/// Makes a ring of an axis along which a window slides forwards through a serial loop.
///
///   allocate %t: f32[64] for y < 62 { %t[y + 2] = ... %t[y] }    =>    %t: f32[4] ... %t[y % 4]
void fold_buffers(Kernel& kernel);

/// Has flattened shared buffers of one type use the same storage if their lifetimes do not meet.
void share_buffers(Kernel& kernel);

/// Lengthens the rows of a shared buffer by one vector, so that a column falls in different banks.
///
///   allocate %t: f32[64, 16] shared    =>    %t: f32[64, 20]
void pad_shared_buffers(Kernel& kernel);

/// On a CPU, tests the guard of a sum's terms once, if it is the same for all of them.
///
///   for k reduces { %s[] = %s[] + if(%c[], %x[k], 0.0) }    =>    if %c[] { for k ... }
void skip_idle_sums(Kernel& kernel, const Target& target);

/// On a CPU, has each row of a local buffer start on a vector.
///
///   allocate %t: f32[32, 197]    =>    %t: f32[32, 200]
void align_rows(Kernel& kernel, const Target& target);

/// On a CPU, takes the last iteration out of an inner loop if the others then need no mask.
///
///   for o < 13 { for i < min(197 - o * 16, 16) vectorized ... }    =>    for o < 12 { for i < 16
///   ... }  for i < 5 ...
void peel_tails(Kernel& kernel, const Target& target);

/// Turns tile operations into unrolled vector loops, unless the target has a matrix unit for them.
void lower_tiles(Kernel& kernel, const Target& target);

/// Copies the body of each unrolled loop. Iterations that may be past the extent get a guard.
/// A GPU's vectorized loops are unrolled too, and its back end joins their loads and stores.
void unroll_loops(Kernel& kernel, const Target& target);

/// On a GPU, turns buffers of 16-bit floats into words where their stores come in pairs, so that
/// they move in vectors. With tiles, all shared memory becomes words.
///
///   %h[2 * i] = a  %h[2 * i + 1] = b    =>    %h[i] = u32(a) | shl(u32(b), 16)
void pack_words(Kernel& kernel, const Target& target);

/// In a pipelined loop, has the threads that stage inputs hold the next iteration's in registers.
///
///                                                  for t thread { %ahead[] = %x[0, t] }
///   for k pipelined {                              for k {
///     for t thread { %s[t] = %x[k, t] }    =>        for t thread { %s[t] = %ahead[] }
///     ...                                            for t thread { %ahead[] = %x[k + 1, t] } ...
void pipeline_loops(Kernel& kernel);

/// Puts a barrier wherever one thread may touch what another has written, or overwrite what another
/// has read, since the last one.
void insert_barriers(Kernel& kernel);

/// For a GPU without 64-bit integers, turns those in memory, and arithmetic on them, into pairs of
/// words. Indices stay.
void split_wide_integers(Kernel& kernel, const Target& target);

/// Gives every buffer at most one axis.
///
///   %x: f32[4, 8] ... %x[i, j]    =>    %x: f32[32] ... %x[i * 8 + j]
void flatten_buffers(Kernel& kernel);

/// Drops a tile load that brings in what the tile already holds.
void reuse_tiles(Kernel& kernel);

/// Applies expand_math to every expression, and on a GPU expand_gpu_math before it.
void expand_kernel_math(Kernel& kernel, const Target& target);

}  // namespace weft::loop
