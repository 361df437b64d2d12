/// Shared read-only bytes, and the files they come from and go to.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace weft {

/// A range of bytes that keeps its owner alive. Copies share the memory.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string content);
  Bytes(std::shared_ptr<const void> owner, const void* data, size_t size)
      : owner_(std::move(owner)), view_(static_cast<const char*>(data), size) {}

  static Bytes map_file(const std::filesystem::path& path);

  /// Refuses a range that reaches past the end.
  Bytes slice(uint64_t offset, uint64_t size) const;

  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  std::string_view view() const { return view_; }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

/// Takes part of a mapped file out of the process's memory. It is read again if it is touched.
void release_mapped_pages(const Bytes& mapped);

/// Owns an open file, which need have no name.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  std::filesystem::path path() const;

 private:
  int number_;
};

/// A file that lives in memory, for interfaces that want a path.
struct MemoryFile : Descriptor {
  MemoryFile();
};

/// Gives a file the content that `write` streams. A regular file is replaced in one step, so a
/// failure leaves the old content, and so does a process that has it mapped.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace weft
