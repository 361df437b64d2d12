#include "schedule/trace.h"

#include "arith/lexer.h"
#include "arith/printer.h"

namespace weft::schedule {
namespace {

constexpr std::array<std::string_view, 2> kBoundKinds = {"parallel", "thread"};
constexpr std::array<std::string_view, 2> kScopes = {"local", "shared"};

std::vector<Loop> all_loops(const loop::Kernel& kernel) {
  std::vector<Loop> loops;
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    if (const auto* node = stmt.as<loop::For>()) append_unique(loops, node->axis.var);
  });
  return loops;
}

std::vector<Buffer> all_buffers(const loop::Kernel& kernel) {
  return concatenated(kernel.parameters(),
                      mapped(loop::allocations_of(kernel.body), &loop::Allocate::buffer));
}

template <class Item>
std::vector<Item> named(std::vector<Item> items, const std::string& name) {
  std::erase_if(items, [&](const Item& item) { return item.name() != name; });
  return items;
}

template <class Item>
std::string reference(const std::vector<Item>& items, const Item& item) {
  const size_t number = index_of(named(items, item.name()), item);
  return word_or_quoted(item.name()) + (number > 0 ? fmt::format("#{}", number) : "");
}

/// Reads steps, and applies each.
class Replayer {
 public:
  Replayer(Lexer& lexer, Schedule& schedule) : lexer_(lexer), schedule_(schedule) {}

  void step() {
    const std::string name = lexer_.take(Lexer::Kind::Word, "a primitive");
    if (name == "split") return apply(&Schedule::split);
    if (name == "fuse") return apply(&Schedule::fuse);
    if (name == "reorder") return apply(&Schedule::reorder);
    if (name == "parallel") return apply(&Schedule::parallel);
    if (name == "bind") return apply(&Schedule::bind);
    if (name == "vectorize") return apply(&Schedule::vectorize);
    if (name == "unroll") return apply(&Schedule::unroll);
    if (name == "pipeline") return apply(&Schedule::pipeline);
    if (name == "compute_at") return apply(&Schedule::compute_at);
    if (name == "compute_inline") return apply(&Schedule::compute_inline);
    if (name == "cache_read") return apply(&Schedule::cache_read);
    if (name == "stage_tiles") return apply(&Schedule::stage_tiles);
    if (name == "cache_write") return apply(&Schedule::cache_write);
    if (name == "rfactor") return apply(&Schedule::rfactor);
    if (name == "pad") return apply(&Schedule::pad);
    if (name == "transform_layout") return apply(&Schedule::transform_layout);
    if (name == "set_scope") return apply(&Schedule::set_scope);
    if (name == "tensorize") return apply(&Schedule::tensorize);
    if (name == "store_tile_at") return apply(&Schedule::store_tile_at);
    if (name == "prefetch") return apply(&Schedule::prefetch);
    if (name == "prefetch_epilogue") return apply(&Schedule::prefetch_epilogue);
    fail("there is no primitive '{}'", name);
  }

 private:
  template <class Result, class... Parameters>
  void apply(Result (Schedule::*primitive)(Parameters...)) {
    std::tuple<std::decay_t<Parameters>...> args;
    std::string_view before = "(";
    std::apply([&](auto&... arg) { ((lexer_.expect(std::exchange(before, ",")), read(arg)), ...); },
               args);
    lexer_.expect(")");
    std::apply([&](const auto&... arg) { (schedule_.*primitive)(arg...); }, args);
  }

  template <class Item>
  Item pick(const std::vector<Item>& items, const std::string& name, std::string_view what) {
    const std::vector<Item> candidates = named(items, name);
    const int64_t number = lexer_.accept("#") ? lexer_.take_integer() : 0;
    if (number < std::ssize(candidates)) return candidates[number];
    fail("there is no such {} '{}'; the kernel has {}", what, name,
         fmt::join(mapped(items, [&](const Item& item) { return reference(items, item); }), ", "));
  }

  void read(Loop& loop) {
    loop = pick(all_loops(schedule_.kernel()), lexer_.take(Lexer::Kind::Word, "a loop"), "loop");
  }
  void read(Buffer& buffer) {
    buffer = pick(all_buffers(schedule_.kernel()), lexer_.take(Lexer::Kind::Buffer, "a %name"),
                  "buffer");
  }
  void read(std::integral auto& number) { number = lexer_.take_integer(); }
  void read(loop::LoopKind& kind) {
    kind = lexer_.keyword(kBoundKinds) == 0 ? loop::LoopKind::Parallel : loop::LoopKind::Thread;
  }
  void read(loop::Scope& scope) { scope = lexer_.keyword<loop::Scope>(kScopes); }
  template <class Item>
  void read(std::vector<Item>& items) {
    items = lexer_.list("[", "]", [&] {
      Item item{};
      read(item);
      return item;
    });
  }

  Lexer& lexer_;
  Schedule& schedule_;
};

}  // namespace

std::string Schedule::spell(const Loop& loop) const { return reference(all_loops(kernel_), loop); }

std::string Schedule::spell(const Buffer& buffer) const {
  return "%" + reference(all_buffers(kernel_), buffer);
}

std::string Schedule::spell(loop::LoopKind kind) {
  return std::string(kBoundKinds[kind == loop::LoopKind::Thread ? 1 : 0]);
}

std::string Schedule::spell(loop::Scope scope) {
  return std::string(kScopes[scope == loop::Scope::Shared ? 1 : 0]);
}

std::string print_trace(const Schedule& schedule) {
  std::string text = fmt::format("schedule @{} {{\n", word_or_quoted(schedule.kernel().name));
  for (const std::string& step : schedule.steps()) text += fmt::format("  {}\n", step);
  return text + "}\n";
}

std::map<std::string, Rule> parse_traces(std::string_view text,
                                         const std::function<bool(Lexer&)>& other) {
  const auto source = std::make_shared<const std::string>(text);
  std::map<std::string, Rule> rules;
  Lexer lexer(*source);
  lexer.located([&] {
    while (!lexer.at(Lexer::Kind::End)) {
      if (other && other(lexer)) continue;
      lexer.expect("schedule");
      const std::string name = lexer.take(Lexer::Kind::Function, "an @name");
      lexer.expect("{");
      const Rule replay = [source, start = lexer](Schedule& schedule) {
        Lexer steps = start;
        steps.located([&] {
          while (!steps.at("}")) Replayer(steps, schedule).step();
        });
      };
      if (!rules.emplace(name, replay).second) fail("@{} has two schedules", name);
      while (!lexer.accept("}"))
        lexer.take(lexer.at(Lexer::Kind::End) ? Lexer::Kind::Word : lexer.peek().kind, "'}'");
    }
  });
  return rules;
}

}  // namespace weft::schedule
