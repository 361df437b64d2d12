#include "runtime/disk_cache.h"

#include <xxhash.h>

#include "base/support.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 64;
constexpr size_t kDigestSize = 16;

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

fs::path cache_home() {
  if (const char* home = std::getenv("XDG_CACHE_HOME"); home != nullptr && *home == '/')
    return home;
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache" : fs::path();
}

}  // namespace

DiskCache::DiskCache(std::string_view folder, std::string_view key) {
  if (const fs::path home = cache_home(); !home.empty())
    path_ = home / "weft" / folder / digest(key);
}

Bytes DiskCache::read() const try {
  const Bytes file = Bytes::map_file(path_);
  const Bytes content = file.slice(kDigestSize, file.size() - kDigestSize);
  return file.view().starts_with(digest(content.view())) ? content : Bytes();
} catch (const Error&) {
  return {};
}

void DiskCache::write(std::string_view content) const try {
  fs::create_directories(path_.parent_path());
  write_file(path_, digest(content).append(content));
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_.parent_path())) {
    entries.emplace_back(entry.last_write_time(), entry.path());
  }
  std::ranges::sort(entries, std::greater());
  for (size_t index = kMostEntries; index < entries.size(); ++index)
    fs::remove(entries[index].second);
} catch (const std::runtime_error&) {
  return;
}

}  // namespace weft
