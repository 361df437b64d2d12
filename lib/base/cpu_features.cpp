#include "base/cpu_features.h"

#if defined(__x86_64__)
#include <cpu_features/cpuinfo_x86.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace weft {
namespace {

std::vector<std::string> detect() {
  std::vector<std::string> features;
#if defined(__x86_64__)
  const cpu_features::X86Features has = cpu_features::GetX86Info().features;
  if (!has.avx2 || !has.fma3 || !has.f16c || !has.bmi2) return features;
  features = {"avx2", "fma", "f16c", "bmi2"};
  if (!has.avx512f || !has.avx512vl || !has.avx512bw || !has.avx512dq) return features;
  features.insert(features.end(), {"avx512f", "avx512vl", "avx512bw", "avx512dq"});
  if (!has.avx512vnni) return features;
  features.emplace_back("avx512vnni");
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  if (has.amx_tile && has.amx_bf16 && has.amx_int8 &&
      syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) {
    features.insert(features.end(), {"amx-tile", "amx-bf16", "amx-int8"});
  }
#endif
  return features;
}

}  // namespace

const std::vector<std::string>& host_cpu_features() {
  static const std::vector<std::string> features = detect();
  return features;
}

}  // namespace weft
