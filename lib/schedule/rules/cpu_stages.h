/// The inner loops of each kind of block on a CPU. The rules in cpu.cpp put them together.
#pragma once

#include "schedule/rules/stages.h"

namespace weft::schedule {

/// How many elements of a map to take at once along `loop`: a vector, or several if each is one
/// long chain of operations, as an exponential is.
int64_t lanes_for(const Schedule& schedule, const Buffer& block, const Loop& loop,
                  const Target& target);

/// Vectorises a map's last axis. Returns the loops that remain outside, outermost first.
std::vector<Loop> vectorize_map(Schedule& schedule, const Buffer& block, const Target& target);

struct TileLoops {
  Loop panels;  // Of columns.
  Loop row_tiles;
};

/// Orders a contraction's inner loops as panels, row tiles, reduction steps and one tile. `rows`
/// must come last among its spatial loops but for the columns.
TileLoops split_into_tiles(Schedule& schedule, const Buffer& block, const Loop& rows);

/// Orders and vectorises the block that stage_tiles has made for an operand at `loop`.
void vectorize_staging(Schedule& schedule, const Buffer& tiles, size_t operand, const Loop& loop,
                       const Target& target);

/// Finishes a contraction whose loops are in their final order. The epilogue goes at `loop`.
void finish_tiles(Schedule& schedule, const Stage& stage, const Loop& loop, const Target& target);

/// Vectorises and, if that costs little code, unrolls an epilogue that compute_at has placed.
void vectorize_epilogue(Schedule& schedule, const Buffer& epilogue, const Loop& loop,
                        const Target& target);

/// A matrix unit loads its tiles from memory, so a left operand that is not there yet must be
/// staged.
bool stages_left(const Formula& formula, const Target& target);

/// Makes tasks of the loops, if there is enough work.
void run_in_parallel(Schedule& schedule, const std::vector<Loop>& loops, int64_t work);

}  // namespace weft::schedule
