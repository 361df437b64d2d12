/// Schedules as text. Each line is one primitive, and a file has a section for each kernel:
///
///   schedule @contract0 {
///     cache_write(%out0)
///     split(i0, 8)
///     reorder([i1, i0.i])
///     vectorize(i1#1)
///   }
///
/// A loop or buffer goes by its name at that step. `#1` picks the second of that name in the
/// kernel.
#pragma once

#include <map>

#include "arith/lexer.h"
#include "schedule/schedule.h"

namespace weft::schedule {

using Rule = std::function<void(Schedule&)>;

/// The steps taken so far, as a section for the schedule's kernel.
std::string print_trace(const Schedule& schedule);

/// A rule for each section of the text, by its kernel's name. Its errors give their line.
/// `other` may read a section of another kind, and says whether it has.
std::map<std::string, Rule> parse_traces(std::string_view text,
                                         const std::function<bool(Lexer&)>& other = {});

}  // namespace weft::schedule
