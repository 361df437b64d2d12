#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// A buffer, and the first and last statement of the workgroup's body that touch it.
struct Tenancy {
  Buffer buffer;
  size_t first;
  size_t last;
};

bool touches(const Stmt& stmt, const Buffer& buffer) {
  return std::ranges::any_of(exprs_of(stmt),
                             [&](const Expr& expr) { return !loads_of(expr, buffer).empty(); }) ||
         std::ranges::any_of(stmt.body, [&](const Stmt& inner) { return touches(inner, buffer); });
}

std::vector<Tenancy> find_tenancies(const Body& body, const std::vector<Allocate>& allocations) {
  std::vector<Tenancy> tenancies;
  for (const auto& [buffer, scope] : allocations) {
    if (scope != Scope::Shared || buffer.rank() != 1 || !buffer.shape()[0].as_integer()) continue;
    Tenancy tenancy{buffer, body.size(), 0};
    for (size_t index = 0; index < body.size(); ++index) {
      if (touches(body[index], buffer)) tenancy = {buffer, std::min(tenancy.first, index), index};
    }
    tenancies.push_back(tenancy);
  }
  std::ranges::stable_sort(tenancies, {}, &Tenancy::first);
  return tenancies;
}

}  // namespace

void share_buffers(Kernel& kernel) {
  Body* body = &kernel.body;
  while (!body->empty() && body->back().as<For>() &&
         body->back().as<For>()->kind == LoopKind::Parallel)
    body = &body->back().body;

  std::vector<std::vector<Tenancy>> storages;
  for (const Tenancy& next : find_tenancies(*body, allocations_of(*body))) {
    // The largest storage first, since it grows the least.
    std::ranges::stable_sort(storages, std::greater(), [](const std::vector<Tenancy>& tenants) {
      return tenants.front().buffer.shape()[0].as_integer();
    });
    const auto vacant = std::ranges::find_if(storages, [&](const std::vector<Tenancy>& tenants) {
      return tenants.back().last < next.first && tenants.back().buffer.type() == next.buffer.type();
    });
    (vacant != storages.end() ? *vacant : storages.emplace_back()).push_back(next);
  }
  for (const std::vector<Tenancy>& tenants : storages) {
    if (tenants.size() == 1) continue;
    Expr size = 0;
    for (const Tenancy& tenant : tenants) size = max(size, tenant.buffer.shape()[0]);
    const Stmt storage{
        Allocate{Buffer(tenants.front().buffer.name(), tenants.front().buffer.type(), {size}),
                 Scope::Shared}};
    for (const Tenancy& tenant : tenants)
      replace_buffer(*body, tenant.buffer, storage.as<Allocate>()->buffer, std::identity());
    transform(*body, [&](Stmt stmt) { return stmt == storage ? Body() : single(std::move(stmt)); });
    body->insert(body->begin(), storage);
  }
}

}  // namespace weft::loop
