#include "arith/printer.h"
#include "driver/tuning.h"

namespace weft::driver {
namespace {

constexpr std::array<std::string_view, 6> kFormats = {"plain",   "split",      "rounded",
                                                      "float16", "byte_tiles", "byte_dots"};

}  // namespace

std::string name_of(const graph::Binding& contraction, const ContractionSize& size) {
  const auto [m, n, k] = size.extents;
  return fmt::format("{} {} {}x{}x{}x{} depth {}{}",
                     contraction.device().is_gpu() ? "vulkan" : "cpu",
                     size.of_bytes    ? DType::U8
                     : size.of_halves ? DType::F16
                                      : size.type,
                     size.batch, m, n, k, size.last_depth, size.by_weights ? " by weights" : "");
}

graph::PlanChoice choose_from(Plans plans) {
  return [plans = std::move(plans)](const graph::Binding& contraction, const ContractionSize& size,
                                    const std::vector<ContractionPlan>& candidates) {
    const auto found = plans.find(name_of(contraction, size));
    return found != plans.end() && contains(candidates, found->second) ? found->second
                                                                       : candidates.front();
  };
}

std::string print_plans(const Plans& plans) {
  std::string text;
  for (const auto& [name, plan] : plans) {
    text += fmt::format("plan {} {} tile [{}, {}, {}] splits {}\n", weft::quoted(name),
                        kFormats.at(static_cast<size_t>(plan.format)), plan.tile.m, plan.tile.n,
                        plan.tile.k, plan.splits);
  }
  return text;
}

void apply_tuning(std::string_view text, Options& options) {
  Plans plans;
  options.schedules = schedule::parse_traces(text, [&](Lexer& lexer) {
    if (!lexer.accept("plan")) return false;
    ContractionPlan& plan = plans[lexer.take(Lexer::Kind::String, "a contraction's name")];
    plan.format = lexer.keyword<OperandFormat>(kFormats);
    lexer.expect("tile");
    const auto sizes = lexer.list("[", "]", [&] { return lexer.take_integer(); });
    if (sizes.size() != 3) fail("a tile has three sizes: m, n and k");
    plan.tile = {sizes[0], sizes[1], sizes[2]};
    lexer.expect("splits");
    plan.splits = lexer.take_integer();
    return true;
  });
  options.plans = choose_from(std::move(plans));
}

}  // namespace weft::driver
