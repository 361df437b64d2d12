#include "base/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "base/support.h"

namespace weft {

namespace fs = std::filesystem;

Bytes::Bytes(std::string content) {
  auto owned = std::make_shared<const std::string>(std::move(content));
  view_ = *owned;
  owner_ = std::move(owned);
}

Bytes Bytes::map_file(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open '{}': {}", path.string(), std::strerror(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? status.st_size : 0;
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  if (!regular) fail("cannot read '{}': it is not a regular file", path.string());
  if (data == MAP_FAILED) fail("cannot map '{}': {}", path.string(), std::strerror(cause));
  if (size == 0) return {};
  return {std::shared_ptr<void>(data, [size](void* pages) { munmap(pages, size); }), data, size};
}

Bytes Bytes::slice(uint64_t offset, uint64_t size) const {
  if (offset > view_.size() || size > view_.size() - offset) {
    fail("the file is truncated: it has {} bytes, and {} are needed at offset {}", view_.size(),
         size, offset);
  }
  return {owner_, data() + offset, size};
}

void release_mapped_pages(const Bytes& mapped) {
  const size_t into_page = reinterpret_cast<uintptr_t>(mapped.data()) % getpagesize();
  if (mapped.size() > 0)
    madvise(const_cast<char*>(mapped.data()) - into_page, mapped.size() + into_page, MADV_DONTNEED);
}

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

fs::path Descriptor::path() const { return fmt::format("/proc/self/fd/{}", number_); }

MemoryFile::MemoryFile() : Descriptor(memfd_create("weft", MFD_CLOEXEC)) {
  if (!is_open()) fail("cannot create a file in memory: {}", std::strerror(errno));
}

void write_file(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  const auto write_to = [&](const fs::path& destination) {
    std::ofstream stream(destination, std::ios::binary);
    if (stream) write(stream);
    stream.close();
    if (!stream) fail("cannot write '{}': {}", path.string(), std::strerror(errno));
  };
  // Devices, pipes and memory files have no directory entry to replace.
  std::error_code error;
  const bool exists = fs::exists(path, error);
  const fs::path target = exists ? fs::canonical(path, error) : path;
  if (exists && !fs::is_regular_file(target, error)) return write_to(path);

  // A file with no name vanishes with an interrupted process. Not every file system has those.
  const fs::path partial = fmt::format("{}.{}.partial", target.string(), gettid());
  const Descriptor unnamed(
      open(fs::absolute(target).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  try {
    write_to(unnamed.is_open() ? unnamed.path() : partial);
    if (unnamed.is_open() &&
        linkat(AT_FDCWD, unnamed.path().c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fail("cannot write '{}': {}", path.string(), std::strerror(errno));
    if (exists) fs::permissions(partial, fs::status(target).permissions());
    fs::rename(partial, target);
  } catch (...) {
    fs::remove(partial, error);
    throw;
  }
}

void write_file(const fs::path& path, std::string_view content) {
  write_file(path, [&](std::ostream& stream) { stream << content; });
}

}  // namespace weft
