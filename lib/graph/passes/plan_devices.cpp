#include <map>

#include "graph/device_domains.h"
#include "graph/gpu_support.h"
#include "graph/known_values.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

using Domain = DeviceDomains::Domain;

std::string origin_of(const Value& value) {
  return fmt::format(
      "%{}{}", value.tensor.name(),
      value.location.empty() ? "" : fmt::format(" (node '{}')", value.location.front()));
}

class Planner {
 public:
  explicit Planner(const VirtualDevice& default_device) : default_(default_device) {}

  /// Callees must come before their callers.
  void collect(Function& function) {
    Signature& signature = signatures_[function.name];
    const std::unordered_set<Buffer> weights = find_weights(function);
    KnownValues known;
    values_.clear();
    for (Value& param : function.params) signature.params.push_back(define(param));
    for (Binding& binding : function.body) {
      known.add(binding);
      const std::vector<Domain> results = define_results(binding);
      if (binding.device().kind || !(weights.contains(binding.tensor()) ||
                                     (binding.formula() && known.elements(binding.tensor())))) {
        std::visit([&](const auto& op) { constrain(op, binding, results); }, binding.op);
      } else {
        // Weights and shape arithmetic stay on the host, and have no say in where their readers go.
        domains_.pin(results.front(), {DeviceKind::Cpu}, origin_of(binding.results.front()));
        values_.at(binding.tensor()).attracts = false;
      }
    }
    for (Result& result : function.results) {
      signature.results.push_back(
          add_slot(result.virtual_device,
                   fmt::format("the result %{} of @{}", result.tensor.name(), function.name)));
      flow(result.tensor, signature.results.back());
    }
  }

  /// A pin first claims what feeds it. Then values follow their operands, on the default device if
  /// they have the choice.
  void solve() {
    for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
      if (domains_.device(edge->second).kind) domains_.try_unify(edge->first, edge->second);
    }
    for (const auto& [operand, reader] : edges_) {
      if (domains_.device(operand).joined(default_)) domains_.try_unify(operand, reader);
    }
    for (const auto& [operand, reader] : edges_) domains_.try_unify(operand, reader);
    for (const auto& [slot, domain] : slots_) {
      const auto scope = slot->scope;
      *slot = domains_.device(domain).with_defaults(default_);
      slot->scope = scope;
    }
  }

 private:
  struct Known {
    Value* value;
    Domain domain;
    bool attracts;
  };
  struct Signature {
    std::vector<Domain> params;
    std::vector<Domain> results;
  };

  /// A memory scope belongs to its own value, and does not spread.
  Domain add_slot(VirtualDevice& slot, const std::string& origin) {
    slots_.emplace_back(&slot, domains_.add());
    domains_.pin(slots_.back().second, slot.without_scope(), origin);
    return slots_.back().second;
  }

  Domain define(Value& value) {
    const Domain domain = add_slot(value.virtual_device, origin_of(value));
    values_[value.tensor] = {
        &value, domain, value.tensor.rank() > 0 || value.virtual_device.kind != DeviceKind::Cpu};
    return domain;
  }

  std::vector<Domain> define_results(Binding& binding) {
    std::vector<Domain> domains;
    domains.reserve(binding.results.size());
    for (Value& result : binding.results) domains.push_back(define(result));
    return domains;
  }

  void pin(const Buffer& tensor, const VirtualDevice& device, const std::string& origin) {
    const Known& known = values_.at(tensor);
    VirtualDevice& own = known.value->virtual_device;
    if (own.scope && device.scope && own.scope != device.scope)
      fail("conflicting memory scopes for {} and {}", origin_of(*known.value), origin);
    if (device.scope) own.scope = device.scope;
    domains_.pin(known.domain, device.without_scope(), origin);
  }

  /// The two share a device if nothing keeps them apart. Otherwise there will be a copy.
  void flow(const Buffer& operand, Domain reader) {
    if (values_.at(operand).attracts) edges_.emplace_back(values_.at(operand).domain, reader);
  }

  void constrain(const auto& /*op*/, const Binding& binding, const std::vector<Domain>& results) {
    for (const Buffer& operand : binding.operands()) flow(operand, results.front());
  }

  void constrain(const DeviceCopy& copy, const Binding& binding,
                 const std::vector<Domain>& /*results*/) {
    pin(copy.source, copy.from, origin_of(binding.results.front()));
  }

  void constrain(const OnDevice& note, const Binding& binding,
                 const std::vector<Domain>& /*results*/) {
    const std::string origin = origin_of(binding.results.front());
    if (note.pins == Pins::Operand || note.pins == Pins::Both)
      pin(note.source, note.device, origin);
    if (note.pins == Pins::Result || note.pins == Pins::Both)
      pin(binding.tensor(), note.device, origin);
  }

  void constrain(const Call& call, const Binding& binding, const std::vector<Domain>& results) {
    if (call.needs_host()) {
      for (const Value& result : binding.results) {
        pin(result.tensor, {DeviceKind::Cpu}, "@" + call.callee);
        values_.at(result.tensor).attracts = false;
      }
      return;
    }
    if (!call.enters_graph()) {
      for (const Domain result : results) domains_.unify(result, results.front());
      return constrain(0, binding, results);
    }
    const std::vector<Buffer> args = call.passed();
    for (const std::string& name : call.callees()) {
      const Signature& callee = signatures_.at(name);
      for (size_t index = 0; index < args.size(); ++index) {
        domains_.unify(callee.params[index], signatures_.at(call.callee).params[index]);
        flow(args[index], callee.params[index]);
      }
      for (size_t index = 0; index < results.size(); ++index) {
        domains_.unify(results[index], callee.results[index]);
        if (call.kind == Call::Kind::While) domains_.unify(results[index], callee.params[index]);
      }
    }
    if (call.kind != Call::Kind::While) return;
    domains_.pin(results.front(), VirtualDevice::host(), "the condition of a loop");
    std::erase_if(edges_, [&](const auto& edge) {
      return edge.second == signatures_.at(call.callee).results.front();
    });
    values_.at(binding.tensor()).attracts = false;
  }

  VirtualDevice default_;
  DeviceDomains domains_;
  std::unordered_map<Buffer, Known> values_;  // Of the current function.
  std::map<std::string, Signature> signatures_;
  std::vector<std::pair<VirtualDevice*, Domain>> slots_;
  std::vector<std::pair<Domain, Domain>> edges_;
};

void move_unsupported(Function& function, const Target& target,
                      std::map<std::string, Location>& moved) {
  const std::unordered_set<Buffer> weights = find_weights(function);
  for (Binding& binding : function.body) {
    if (target.is_gpu() && binding.call(Call::Kind::Routine) && !weights.contains(binding.tensor()))
      merge_location(moved["the work is sequential"], binding.results.front().location);
    if (binding.formula() == nullptr || !binding.device().is_gpu() ||
        weights.contains(binding.tensor()))
      continue;
    const auto obstacle = gpu_obstacle(binding, target.on(binding.device()).gpu());
    if (!obstacle) continue;
    Value& value = binding.results.front();
    value.virtual_device = VirtualDevice::host();
    merge_location(moved[*obstacle],
                   value.location.empty() ? Location{"%" + value.tensor.name()} : value.location);
  }
}

/// The caller has the inputs on the host. So one that nobody pinned stays there if it is read
/// there, and such a result stays where it is computed.
void settle_signature(Function& main, const Function& declared) {
  std::unordered_set<Buffer> read_on_host;
  for (const Binding& binding : main.body) {
    if (binding.device().is_gpu() || std::holds_alternative<DeviceCopy>(binding.op)) continue;
    for (const Buffer& operand : binding.operands()) read_on_host.insert(operand);
  }
  auto users = count_users(main);
  for (const Result& result : main.results) --users[result.tensor];
  for (size_t index = 0; index < main.params.size(); ++index) {
    const Buffer& tensor = main.params[index].tensor;
    const bool belongs_to_host =
        tensor.rank() == 0 || users[tensor] == 0 || read_on_host.contains(tensor);
    if (belongs_to_host && declared.params[index].virtual_device == VirtualDevice{})
      main.params[index].virtual_device = VirtualDevice::host();
  }
  const std::unordered_map<Buffer, Value> values = values_of(main);
  for (size_t index = 0; index < main.results.size(); ++index) {
    Result& result = main.results[index];
    if (declared.results[index].virtual_device == VirtualDevice{})
      result.virtual_device = values.at(result.tensor).virtual_device;
  }
}

}  // namespace

void plan_devices(Module& module, const Target& target, const Report& report) {
  Function declared{.name = "", .params = module.main().params, .results = module.main().results};
  for (const Binding& binding : module.main().body) {
    if (!std::holds_alternative<OnDevice>(binding.op) &&
        !std::holds_alternative<DeviceCopy>(binding.op))
      continue;
    const auto param =
        std::ranges::find(declared.params, binding.operands().front(), &Value::tensor);
    if (param != declared.params.end()) param->virtual_device.id = 0;  // Counts as pinned.
  }
  Planner planner({target.kind});
  for (Function* function : module.graph_functions()) planner.collect(*function);
  planner.solve();

  std::map<std::string, Location> moved;
  for (Function* function : module.graph_functions()) move_unsupported(*function, target, moved);
  for (const auto& [reason, nodes] : moved)
    report(fmt::format("{} will run on the CPU: {}", fmt::join(nodes, ", "), reason));
  settle_signature(module.main(), declared);
  insert_copies(module);
}

}  // namespace weft::graph
