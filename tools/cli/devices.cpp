#include "base/cpu_features.h"
#include "cli/run.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cli {
namespace {

void list_devices(bool with_limits) {
  fmt::println("cpu  {} threads, {}", cpu::available_cpus(), fmt::join(host_cpu_features(), " "));
  try {
    int number = 0;
    for (const DeviceInfo& device : vulkan_devices()) {
      fmt::println("{:<4} {} ({}){}", number, device.name, device.type,
                   number == 0 ? ", the default for Vulkan" : "");
      ++number;
      if (!with_limits) continue;
      for (const auto& [name, amount] : device.capabilities)
        fmt::println("       {} {}", name, amount);
    }
  } catch (const Error& error) {
    fmt::println("no Vulkan device: {}", error.what());
  }
}

}  // namespace

void add_devices_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("devices", "List this machine's devices");
  const CLI::Option* limits =
      command.add_flag("--limits", "Show the features and limits that Weft uses");
  command.callback([limits] { list_devices(static_cast<bool>(*limits)); });
}

}  // namespace weft::cli
