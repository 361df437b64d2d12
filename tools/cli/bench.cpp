#include <nlohmann/json.hpp>

#include <chrono>
#include <fstream>
#include <random>

#include "cli/progress.h"
#include "cli/run.h"

namespace weft::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

double percentile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(fraction * static_cast<double>(values.size()))];
}

/// Runs for about `seconds`, and returns each run's time in milliseconds.
std::vector<double> time_runs(double seconds, const std::function<void()>& run) {
  constexpr size_t kFewestRuns = 3;
  const Progress progress("timing");
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  for (auto start = Clock::now(); start < deadline || times.size() < kFewestRuns;
       start = Clock::now()) {
    run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return times;
}

/// The most memory that this program has held. getrusage would count its parent's too.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

void run_afresh(Session& session, std::span<const TensorView> inputs) {
  if (session.cache_length() > 0) session.truncate_cache(0);
  session.run(inputs);
}

/// One row for each kernel, with the median time of each of its launches summed. Slowest first.
Json profile_kernels(Session& session, std::span<const TensorView> inputs, double seconds) {
  std::vector<std::vector<double>> samples;
  time_runs(seconds, [&] {
    run_afresh(session, inputs);
    samples.resize(session.profile().size());
    for (size_t index = 0; index < samples.size(); ++index)
      samples[index].push_back(session.profile()[index].seconds);
  });
  std::map<std::string_view, std::pair<LaunchProfile, int>> totals;
  for (size_t index = 0; index < samples.size(); ++index) {
    const LaunchProfile& launch = session.profile()[index];
    auto& [total, launches] = totals[launch.kernel];
    if (launches++ == 0) total.source = launch.source;
    total.seconds += percentile(samples[index], 0.5);
    total.operations += launch.operations;
    total.bytes += launch.bytes;
  }
  std::vector<Json> rows = mapped(totals, [](const auto& entry) {
    const auto& [total, launches] = entry.second;
    return Json{{"kernel", entry.first},
                {"launches", launches},
                {"ms", total.seconds * 1e3},
                {"gflop_per_s", static_cast<double>(total.operations) / total.seconds / 1e9},
                {"gb_per_s", static_cast<double>(total.bytes) / total.seconds / 1e9},
                {"nodes", total.source}};
  });
  std::ranges::sort(rows, std::greater(), [](const Json& row) { return row["ms"].get<double>(); });
  return rows;
}

void print_profile(const Json& rows) {
  fmt::println("{:>9} {:>8} {:>8} {:>7}  {:<14} nodes of the first launch", "ms", "launches",
               "GFLOP/s", "GB/s", "kernel");
  for (const Json& row : rows) {
    fmt::println("{:9.3f} {:8} {:8.1f} {:7.1f}  {:<14} {:.60}", row["ms"].get<double>(),
                 row["launches"].get<int>(), row["gflop_per_s"].get<double>(),
                 row["gb_per_s"].get<double>(), row["kernel"].get<std::string>(),
                 row["nodes"].get<std::string>());
  }
}

Json chrome_trace(std::span<const LaunchProfile> launches) {
  return mapped(launches, [](const LaunchProfile& launch) {
    return Json{{"name", launch.kernel},
                {"ph", "X"},
                {"pid", 0},
                {"tid", 0},
                {"ts", launch.start_seconds * 1e6},
                {"dur", launch.seconds * 1e6},
                {"args", {{"nodes", launch.source}}}};
  });
}

}  // namespace

void benchmark(const Model& model, std::span<const TensorView> on_host,
               const RunArguments& arguments, double first_result_ms) {
  std::vector<TensorView> inputs(on_host.begin(), on_host.end());
  std::vector<DeviceMemory> memories(inputs.size());
  for (size_t index = 0; index < inputs.size() && arguments.on_device; ++index) {
    if (model.inputs()[index].device == "cpu") continue;
    TensorView& input = inputs[index];
    memories[index] = model.allocate(model.inputs()[index], byte_size(input.type, input.shape));
    memories[index].write(input.data, memories[index].size());
    input.device_memory = &memories[index];
  }
  SessionOptions options{.threads = arguments.threads, .outputs_on_device = arguments.on_device};
  Session session(model, options);
  const auto run = [&] { run_afresh(session, inputs); };
  time_runs(arguments.seconds / 10, run);
  const std::vector<double> times = time_runs(arguments.seconds, run);
  Json report = {{"median_ms", percentile(times, 0.5)},
                 {"p99_ms", percentile(times, 0.99)},
                 {"runs", times.size()},
                 {"first_ms", first_result_ms},
                 {"peak_mb", peak_megabytes()}};

  if (arguments.profile || !arguments.trace.empty()) {
    options.profile = true;
    session = Session(model, options);
    const Json rows = profile_kernels(session, inputs, arguments.seconds / 2);
    if (arguments.profile) report["kernels"] = rows;
    if (!arguments.trace.empty())
      write_file(arguments.trace, to_text(chrome_trace(session.profile())));
  }
  if (arguments.json) return fmt::println("{}", to_text(report));
  if (arguments.profile) print_profile(report["kernels"]);
  fmt::println("median {:.4g} ms, p99 {:.4g} ms, {} runs", percentile(times, 0.5),
               percentile(times, 0.99), times.size());
}

void fill_missing_inputs(const Model& model, const ShapeArguments& sizes, Arrays& inputs) {
  std::map<std::string, int64_t> dims = sizes.dims;
  const auto given_shape = [&](const TensorInfo& input) -> const std::vector<int64_t>* {
    if (inputs.contains(input.name)) return &inputs[input.name].shape;
    return sizes.shapes.contains(input.name) ? &sizes.shapes.at(input.name) : nullptr;
  };
  for (const TensorInfo& input : model.inputs()) {
    const std::vector<int64_t>* shape = given_shape(input);
    for (size_t axis = 0; shape != nullptr && axis < std::min(shape->size(), input.shape.size());
         ++axis) {
      dims.emplace(input.shape[axis].text, (*shape)[axis]);
    }
  }

  std::mt19937 random(0);
  for (const TensorInfo& input : model.inputs()) {
    if (inputs.contains(input.name)) continue;
    const auto size_of_axis = [&](const Extent& extent) {
      if (extent.size >= 0) return extent.size;
      if (dims.emplace(extent.text, 1).second)
        fmt::println(stderr, "note: {0} is 1; set it with --dim {0}=N", extent.text);
      return dims[extent.text];
    };
    const std::vector<int64_t> shape =
        given_shape(input) != nullptr ? *given_shape(input) : mapped(input.shape, size_of_axis);
    std::string bytes(byte_size(input.type, shape), '\0');
    std::normal_distribution<double> normal;
    for (size_t offset = 0; offset < bytes.size(); offset += size_of(input.type)) {
      // Integers are often indices or masks, for which 0 and 1 are the safe values.
      const double value = normal(random);
      Scalar::of_real(input.type, is_float(input.type) ? value : static_cast<double>(value > 0))
          .write(&bytes[offset]);
    }
    inputs[input.name] = {input.type, shape, Bytes(std::move(bytes))};
  }
}

}  // namespace weft::cli
