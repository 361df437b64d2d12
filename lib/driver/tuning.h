/// Searches for the plans that suit a machine, and keeps them in a file. docs/tuning.md has the
/// format.
#pragma once

#include "driver/pipeline.h"

namespace weft::driver {

/// By a name for the contraction's device, types and size.
using Plans = std::map<std::string, ContractionPlan>;

/// Has `options` follow a file of plans and schedule traces.
void apply_tuning(std::string_view text, Options& options);
std::string print_plans(const Plans& plans);

/// Takes the plan of a contraction's name where that is among its candidates.
graph::PlanChoice choose_from(Plans plans);
std::string name_of(const graph::Binding& contraction, const ContractionSize& size);

struct Tuned {
  Plans plans;  // Empty if the defaults were not beaten.
  double default_seconds;
  double seconds;
};

struct Search {
  double seconds;
  SessionOptions session{};
  LoadOptions load{};
  /// Gives the inputs for a model. They must last as long as the search.
  std::function<std::vector<TensorView>(const Model&)> inputs;
  graph::Report progress;
};

/// Runs the whole model with each contraction's next candidate, round after round, and keeps each
/// one's fastest. A round whose results differ from the default's does not count.
Tuned tune(graph::Module module, Options options, const Search& search);

}  // namespace weft::driver
