/// Loads and runs compiled models. Needs no part of the compiler.
///
///   weft::Model model = weft::Model::load("digits.weft");
///   weft::Session session(model);
///   weft::TensorView image{weft::DType::F32, shape, pixels};
///   weft::TensorView scores = session.run({&image, 1})[0];
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/device_memory.h"
#include "weft/dtype.h"
#include "weft/error.h"

namespace weft {

/// A dense row-major tensor in memory that someone else owns.
struct TensorView {
  DType type = DType::F32;
  std::span<const int64_t> shape;
  const void* data = nullptr;
  /// If set, the elements are on a device, and `data` is null or their host-visible mapping.
  const DeviceMemory* device_memory = nullptr;
};

/// Room for an output, in memory that the caller owns.
struct OutputMemory {
  DType type = DType::F32;
  std::span<const int64_t> shape;
  void* data = nullptr;  ///< Null leaves the output in the session's memory.
};

/// One axis of an input or output: a number, or a formula over the model's symbols.
struct Extent {
  int64_t size = -1;  ///< -1 when it varies.
  std::string text;   ///< "224", "batch" or "batch * 2".
};

struct TensorInfo {
  std::string name;
  DType type = DType::F32;
  std::vector<Extent> shape;
  /// Where the signature places it: "cpu", or a virtual device such as "vulkan:0".
  std::string device = "cpu";
  MemoryScope scope = MemoryScope::DeviceLocal;
};

struct DeviceInfo {
  std::string name;
  std::string type;  ///< "discrete GPU", "software" and so on.
  std::map<std::string, int64_t> capabilities;
};

/// The devices with Vulkan 1.2, real GPUs first. Throws if there is no loader or no driver.
std::vector<DeviceInfo> vulkan_devices();

struct LoadOptions {
  /// The physical device for each virtual one, such as "vulkan:0"; the key "" stands for all
  /// others. A physical device is a number in vulkan_devices(), or part of a name. The default is
  /// the first.
  std::map<std::string, std::string> devices;
};

/// How often the costly things have happened, over a loaded model and those made from it.
struct Statistics {
  int64_t repackings = 0;  ///< Of replaceable weights.
  int64_t uploads = 0;     ///< Of weights to a device.
  int64_t recordings = 0;  ///< Of command buffers.
};

/// A loaded artifact. Immutable, cheap to copy and safe to share between threads.
class Model {
 public:
  /// An artifact holds native code: trust it as you would a shared library.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// The initializers that the ONNX model also lists as inputs.
  const std::vector<TensorInfo>& replaceable_weights() const;

  /// A model with some weights replaced, which shares all else with this one. The values are
  /// copied, packed and uploaded now, once.
  Model with_weights(const std::map<std::string, TensorView>& weights) const;

  /// Memory for an input that the signature places on a Vulkan device, in the scope that it names.
  DeviceMemory allocate(const TensorInfo& input, int64_t bytes) const;

  Statistics statistics() const;

  struct State;

 private:
  friend class Session;
  std::shared_ptr<const State> state_;
};

struct SessionOptions {
  int threads = 0;       ///< 0 means one for each CPU that the process may use.
  bool profile = false;  ///< Time every launch.
  /// Leave outputs where the signature places them, and do not copy them to the host.
  bool outputs_on_device = false;
};

/// One kernel launch of the latest run.
struct LaunchProfile {
  std::string_view kernel;
  std::string_view source;  ///< The model's nodes that it computes.
  double start_seconds = 0;
  double seconds = 0;
  int64_t operations = 0;
  int64_t bytes = 0;
};

/// The memory and threads for running a model. Use one for each calling thread.
class Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Takes inputs in the order of Model::inputs(). The outputs stay valid until the next run, and
  /// may be its inputs. Allocates only when shapes grow.
  std::span<const TensorView> run(std::span<const TensorView> inputs);
  /// The same, with kernels that write to `outputs`. Each must have its result's type and shape,
  /// and overlap no other tensor.
  std::span<const TensorView> run(std::span<const TensorView> inputs,
                                  std::span<const OutputMemory> outputs);

  /// For a model compiled with caches: how many positions they hold. A run that succeeds adds its
  /// own.
  int64_t cache_length() const;
  /// Forgets all but the first `length` positions. 0 starts a new sequence, of any batch size.
  void truncate_cache(int64_t length);

  /// Empty unless SessionOptions::profile is set.
  std::span<const LaunchProfile> profile() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
