#include "driver/lifetimes.h"

#include "arith/visit.h"

namespace weft::driver {
namespace {

using graph::Call;

/// Whether a kernel reads a parameter only as it writes the same element of its one result.
bool can_overwrite(const graph::Function& kernel, const Buffer& param) {
  if (kernel.results.size() != 1 || !loop::may_overwrite(kernel.results.front().tensor, param))
    return false;
  return std::ranges::all_of(kernel.body, [&](const graph::Binding& binding) {
    if (!contains(binding.operands(), param)) return true;
    return binding.tensor() == kernel.results.front().tensor && binding.formula() != nullptr &&
           binding.formula()->is_pointwise_in(param);
  });
}

class LifetimeFinder {
 public:
  LifetimeFinder(const graph::Function& function, const VirtualDevice& device)
      : device_(device), sources_(find_view_sources(function)) {
    for (const graph::Value& param : function.params) {
      if (device.is_gpu() && is_here(param.virtual_device) && !param.is_cache)
        allocate(param.tensor);
    }
    ++step_;
    for (const graph::Binding& binding : function.body) add_step(binding);
    for (const graph::Result& result : function.results) {
      const Buffer storage = storage_of(result.tensor);
      const bool is_param = std::ranges::count(function.params, storage, &graph::Value::tensor) > 0;
      if (!device.is_gpu() && (is_param || result.virtual_device.is_gpu())) allocate(storage);
      use(storage);
    }
  }

  /// Saves memory, and the fetch of each line that a kernel is about to fill.
  void overwrite_operands(const graph::Module& module) {
    std::unordered_map<std::string_view, const graph::Function*> kernels;
    for (const graph::Function& function : module.functions) kernels[function.name] = &function;
    for (const graph::Binding* launch : launches_) {
      const Call& call = std::get<Call>(launch->op);
      if (!kernels.contains(call.callee)) continue;
      const graph::Function& kernel = *kernels[call.callee];
      const std::vector<Buffer> storages =
          mapped(call.args, [&](const Buffer& arg) { return storage_of(arg); });
      Allocation& own = allocations_[index_of_.at(launch->tensor())];
      for (size_t arg = 0; arg < storages.size(); ++arg) {
        const auto found = index_of_.find(storages[arg]);
        if (found == index_of_.end()) continue;
        Allocation& old = allocations_[found->second];
        if (old.last_step != own.first_step || old.stage != own.stage ||
            std::ranges::count(storages, storages[arg]) > 1 ||
            !can_overwrite(kernel, kernel.params[arg].tensor))
          continue;
        old.tensors.push_back(launch->tensor());
        old.last_step = own.last_step;
        own.tensors.clear();
        index_of_[launch->tensor()] = found->second;
        break;
      }
    }
    std::erase_if(allocations_,
                  [](const Allocation& allocation) { return allocation.tensors.empty(); });
  }

  std::vector<Allocation> take() { return std::move(allocations_); }

 private:
  void add_step(const graph::Binding& binding) {
    if (const auto* append = std::get_if<graph::Append>(&binding.op)) {
      use(append->rows);
      ++step_;
    }
    const auto* copy = std::get_if<graph::DeviceCopy>(&binding.op);
    if ((copy == nullptr && !std::holds_alternative<Call>(binding.op)) ||
        binding.call(Call::Kind::Repack))
      return;
    for (const Buffer& operand : binding.operands()) use(operand);
    const bool passes_through = copy != nullptr && copy->from.is_gpu() && !device_.is_gpu();
    for (const graph::Value& result : binding.results) {
      if (is_here(result.virtual_device) || passes_through) allocate(result.tensor);
    }
    if (binding.call(Call::Kind::Launch) && is_here(binding.device()))
      launches_.push_back(&binding);
    if (binding.call(Call::Kind::Measure)) ++stage_;
    ++step_;
  }

  Buffer storage_of(const Buffer& tensor) const {
    return sources_.contains(tensor) ? sources_.at(tensor) : tensor;
  }

  bool is_here(const VirtualDevice& other) const {
    return device_.is_gpu() ? other.place() == device_ : !other.is_gpu();
  }

  void allocate(const Buffer& tensor) {
    if (index_of_.emplace(tensor, allocations_.size()).second)
      allocations_.push_back({{tensor}, step_, step_, stage_});
  }

  void use(const Buffer& tensor) {
    if (const auto found = index_of_.find(storage_of(tensor)); found != index_of_.end())
      allocations_[found->second].last_step = step_;
  }

  const VirtualDevice& device_;
  const std::unordered_map<Buffer, Buffer> sources_;
  std::vector<Allocation> allocations_;
  std::unordered_map<Buffer, size_t> index_of_;
  std::vector<const graph::Binding*> launches_;
  size_t step_ = 0;
  size_t stage_ = 0;
};

}  // namespace

std::vector<Allocation> find_lifetimes(const graph::Module& module, const graph::Function& function,
                                       const VirtualDevice& device) {
  LifetimeFinder finder(function, device);
  if (!device.is_gpu()) finder.overwrite_operands(module);
  return finder.take();
}

std::unordered_map<Buffer, Buffer> find_view_sources(const graph::Function& function) {
  std::unordered_map<Buffer, Buffer> sources;
  for (const graph::Binding& binding : function.body) {
    if (const auto* append = std::get_if<graph::Append>(&binding.op))
      sources.emplace(binding.tensor(), append->source);
    if (const auto* view = std::get_if<graph::View>(&binding.op)) {
      sources.emplace(binding.tensor(),
                      sources.contains(view->source) ? sources.at(view->source) : view->source);
    }
  }
  return sources;
}

}  // namespace weft::driver
