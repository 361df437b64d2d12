#include "driver/tuning.h"

#include <chrono>

#include "base/array.h"

namespace weft::driver {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Tuner {
 public:
  Tuner(graph::Module module, Options options, const Search& search)
      : module_(std::move(module)), options_(std::move(options)), search_(search) {
    optimize(module_, options_, "use_winograd");
  }

  Tuned run() {
    const Model plain =
        build([](const auto&, const auto&, const auto& candidates) { return candidates.front(); });
    inputs_ = search_.inputs(plain);
    Session reference(plain, search_.session);
    expected_ = reference.run(inputs_);
    const std::map<std::string, double> defaults = time_contractions(plain);

    // A plan must win clearly, so that noise does not choose.
    constexpr double kMargin = 0.97;
    std::map<std::string, double> fastest = defaults;
    Plans best;
    double longest_round = seconds_since(start_);
    for (size_t round = 1;
         round < most_candidates_ && seconds_since(start_) + 2 * longest_round < search_.seconds;
         ++round) {
      const Clock::time_point begun = Clock::now();
      const Model model = build([&](const auto&, const auto&, const auto& candidates) {
        return candidates[round % candidates.size()];
      });
      const bool is_right = agrees(model);
      for (const auto& [name, seconds] :
           is_right ? time_contractions(model) : std::map<std::string, double>()) {
        if (seconds >=
            std::min(fastest[name], defaults.contains(name) ? kMargin * defaults.at(name) : 0))
          continue;
        fastest[name] = seconds;
        best[name] = chosen_[name];
      }
      longest_round = std::max(longest_round, seconds_since(begun));
      search_.progress(fmt::format("round {} at {:.0f} s: {} of {} contractions improved{}", round,
                                   seconds_since(start_), best.size(), defaults.size(),
                                   is_right ? "" : "; its results differ, so it does not count"));
    }
    return judge(plain, best);
  }

 private:
  Model build(const graph::PlanChoice& choose) {
    nodes_.clear();
    options_.plans = [&](const graph::Binding& contraction, const ContractionSize& size,
                         const std::vector<ContractionPlan>& candidates) {
      const std::string name = name_of(contraction, size);
      if (const graph::Location& nodes = contraction.results.front().location; !nodes.empty())
        nodes_[nodes.back()] = name;
      most_candidates_ = std::max(most_candidates_, candidates.size());
      return chosen_[name] = choose(contraction, size, candidates);
    };
    const MemoryFile file;
    write_file(file.path(), [&](std::ostream& stream) { compile(module_, options_, stream); });
    return Model::load(file.path(), search_.load);
  }

  bool agrees(const Model& model) const {
    Session session(model, search_.session);
    const double limit = std::array{1e-5, 1e-4, 2e-2}[static_cast<size_t>(options_.precision)];
    const auto array_of = [](const TensorView& view) {
      return Array{view.type,
                   {view.shape.begin(), view.shape.end()},
                   Bytes(nullptr, view.data, byte_size(view.type, view.shape))};
    };
    return std::ranges::equal(session.run(inputs_), expected_,
                              [&](const TensorView& actual, const TensorView& wanted) {
                                return std::ranges::equal(actual.shape, wanted.shape) &&
                                       relative_error(array_of(actual), array_of(wanted)) <= limit;
                              });
  }

  /// Calls `run` for a short while, and at least a few times.
  void repeat(Session& session, const std::function<void(double)>& note) const {
    const Clock::time_point start = Clock::now();
    for (int count = 0; count < 5 || seconds_since(start) < 0.1; ++count) {
      session.truncate_cache(0);
      const Clock::time_point begun = Clock::now();
      session.run(inputs_);
      note(seconds_since(begun));
    }
  }

  /// The least time of each kind of contraction. It is charged with the launches up to the next
  /// one, which may add up its parts.
  std::map<std::string, double> time_contractions(const Model& model) const {
    SessionOptions options = search_.session;
    options.profile = true;
    Session session(model, options);
    std::vector<double> least;
    repeat(session, [&](double) {
      least.resize(session.profile().size(), INFINITY);
      for (size_t index = 0; index < least.size(); ++index)
        least[index] = std::min(least[index], session.profile()[index].seconds);
    });
    std::map<std::string, double> totals;
    std::map<std::string, std::string> unseen = nodes_;
    std::string current;
    for (size_t index = 0; index < least.size(); ++index) {
      const std::string source = fmt::format(", {}, ", session.profile()[index].source);
      const auto node = std::ranges::find_if(unseen, [&](const auto& entry) {
        return source.find(", " + entry.first + ", ") != std::string::npos;
      });
      if (node != unseen.end()) current = unseen.extract(node).mapped();
      if (!current.empty()) totals[current] += least[index];
    }
    return totals;
  }

  /// Times the whole model both ways, in turns.
  Tuned judge(const Model& plain, const Plans& best) {
    const Model tuned = best.empty() ? plain : build(choose_from(best));
    std::array sessions = {Session(plain, search_.session), Session(tuned, search_.session)};
    std::array<double, 2> least = {INFINITY, INFINITY};
    for (size_t turn = 0; turn < 6; ++turn)
      repeat(sessions[turn % 2],
             [&](double seconds) { least[turn % 2] = std::min(least[turn % 2], seconds); });
    const bool wins = !best.empty() && least[1] < least[0] && agrees(tuned);
    return {wins ? best : Plans(), least[0], least[wins ? 1 : 0]};
  }

  graph::Module module_;
  Options options_;
  const Search& search_;
  const Clock::time_point start_ = Clock::now();
  std::vector<TensorView> inputs_;
  std::span<const TensorView> expected_;
  std::map<std::string, std::string> nodes_;  // The name of each node's contraction.
  Plans chosen_;
  size_t most_candidates_ = 0;
};

}  // namespace

Tuned tune(graph::Module module, Options options, const Search& search) {
  return Tuner(std::move(module), std::move(options), search).run();
}

}  // namespace weft::driver
