#include "cli/run.h"

int main(int argc, char** argv) {
  return weft::cli::run_program(argc, argv, "weft-run", "Runs artifacts that 'weft compile' made.",
                                [](CLI::App& app) { weft::cli::add_run_commands(app, {}); });
}
