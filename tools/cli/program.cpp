/// The frame of both programs: parsing, errors and the exit status.
#include "base/suggest.h"
#include "cli/run.h"

namespace weft::cli {
namespace {

/// For the first word that nothing took: the nearest option, or the nearest command.
std::string describe_failure(const CLI::App* program, const CLI::Error& error) {
  const std::vector<CLI::App*> chosen = program->get_subcommands();
  const CLI::App& command = chosen.empty() ? *program : *chosen.front();
  std::vector<std::string> known = mapped(command.get_subcommands({}), &CLI::App::get_name);
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  const std::vector<std::string> rest = command.remaining();
  const std::string help = program->get_name() + (chosen.empty() ? "" : " " + command.get_name());
  if (rest.empty()) return fmt::format("error: {}\nSee '{} --help'.\n", error.what(), help);
  return fmt::format("error: '{}' was not expected{}\nSee '{} --help'.\n", rest.front(),
                     did_you_mean(rest.front().substr(0, rest.front().find('=')), known), help);
}

}  // namespace

void add_examples(CLI::App& command, const std::vector<std::string_view>& arguments) {
  const std::string start =
      fmt::format("\n  {} {} ", command.get_parent()->get_name(), command.get_name());
  command.footer(fmt::format("EXAMPLES:{}{}", start, fmt::join(arguments, start)));
}

int run_program(int argc, char** argv, const std::string& name, const std::string& description,
                const std::function<void(CLI::App&)>& add_commands) {
  CLI::App app(description, name);
  try {
    app.require_subcommand(1);
    app.set_version_flag("--version", WEFT_VERSION);
    app.failure_message(describe_failure);
    app.get_formatter()->enable_footer_formatting(false);
    add_commands(app);
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", std::strerror(errno));
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::println(stderr, "error: {}", error.what());
  }
  return 1;
}

}  // namespace weft::cli
