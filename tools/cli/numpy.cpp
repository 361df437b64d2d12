#include "cli/numpy.h"

#include <zip.h>

#include <cstring>
#include <list>
#include <regex>

namespace weft::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// By DType. NumPy has no bfloat16, and its extensions save one as two opaque bytes.
constexpr std::array<std::string_view, 13> kTypeCodes = {"b1", "i1", "u1", "i2", "u2", "i4", "u4",
                                                         "i8", "u8", "f2", "V2", "f4", "f8"};

/// Copies into this machine's byte order and row-major order.
Bytes normalized(const Array& array, bool swap_bytes, bool column_major) {
  const int64_t width = size_of(array.type);
  std::string bytes(array.data.size(), '\0');
  for (int64_t target = 0; target < array.size(); ++target) {
    int64_t source = column_major ? 0 : target;
    int64_t rest = target;
    for (size_t axis = array.shape.size(); column_major && axis-- > 0; rest /= array.shape[axis]) {
      source = source * array.shape[axis] + rest % array.shape[axis];
    }
    char* element = &bytes[target * width];
    std::copy_n(array.data.data() + source * width, width, element);
    if (swap_bytes) std::reverse(element, element + width);
  }
  return Bytes(std::move(bytes));
}

Array parse_npy(const Bytes& file) {
  if (!file.view().starts_with(kMagic)) fail("not a .npy file");
  const size_t length_bytes = file.slice(kMagic.size(), 2).data()[0] == 1 ? 2 : 4;
  const size_t start = kMagic.size() + 2 + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, file.slice(start - length_bytes, length_bytes).data(), length_bytes);
  constexpr uint32_t kLongestHeader = 4096;
  const std::string header(file.slice(start, std::min(length, kLongestHeader)).view());
  const auto field = [&](const char* name, const char* pattern) {
    std::smatch match;
    if (!std::regex_search(header, match, std::regex(fmt::format("'{}' *: *{}", name, pattern)))) {
      fail("the .npy header has no plain '{}'", name);
    }
    return match.str(1);
  };

  const std::string code = field("descr", "'([<>|=][^']*)'");
  const size_t type = index_of(kTypeCodes, code.substr(1));
  if (type == kTypeCodes.size()) fail("the element type '{}' is not supported", code);
  Array array{static_cast<DType>(type), {}, {}};
  const std::string shape = field("shape", R"(\(([0-9L, ]*)\))");
  const std::regex number("[0-9]+");
  for (std::sregex_iterator extent(shape.begin(), shape.end(), number);
       extent != std::sregex_iterator(); ++extent) {
    array.shape.push_back(std::strtoll(extent->str().c_str(), nullptr, 10));
  }
  array.data = file.slice(start + length, byte_size(array.type, array.shape));
  const bool column_major = field("fortran_order", "(True|False)") == "True";
  if (code[0] == '>' || column_major) array.data = normalized(array, code[0] == '>', column_major);
  return array;
}

std::string npy_header(const Array& array) {
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  kTypeCodes[static_cast<size_t>(array.type)], fmt::join(array.shape, ", "),
                  array.shape.size() == 1 ? "," : "");
  constexpr int64_t kPrefix = 10;
  header.resize(round_up(kPrefix + std::ssize(header) + 1, 64) - kPrefix - 1, ' ');
  const size_t length = header.size() + 1;
  return fmt::format("{}\x01{}{}{}{}\n", kMagic, '\0', static_cast<char>(length),
                     static_cast<char>(length >> 8), header);
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::filesystem::path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("cannot open '{}': {}", path.string(), cause);
}

}  // namespace

std::string numpy_name_of(DType type) {
  const char kind = kTypeCodes[static_cast<size_t>(type)].front();
  if (kind == 'b' || kind == 'V') return kind == 'b' ? "bool" : "ml_dtypes.bfloat16";
  return fmt::format("np.{}{}",
                     kind == 'f'   ? "float"
                     : kind == 'u' ? "uint"
                                   : "int",
                     size_of(type) * 8);
}

Array read_npy(const std::filesystem::path& path) {
  const Bytes file = Bytes::map_file(path);
  return in_context(path.string(), [&] { return parse_npy(file); });
}

Arrays read_npz(const std::filesystem::path& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  Arrays arrays;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive.get(), index, 0), zip_fclose);
    if (!file || zip_stat_index(archive.get(), index, 0, &entry) != 0)
      fail("{}: {}", path.string(), zip_strerror(archive.get()));
    std::string name = entry.name;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    in_context(fmt::format("{}, array '{}'", path.string(), name), [&] {
      constexpr uint64_t kMostDeflation = 1032;
      if (entry.size / kMostDeflation > std::filesystem::file_size(path))
        fail("it is damaged: the file cannot hold {} bytes", entry.size);
      // Asking for one byte more reaches the end, where the checksum is tested.
      std::string bytes(entry.size + 1, '\0');
      if (zip_fread(file.get(), bytes.data(), bytes.size()) + 1 != std::ssize(bytes) ||
          zip_fread(file.get(), &bytes.back(), 1) != 0) {
        fail("it is damaged: {}", zip_file_strerror(file.get()));
      }
      bytes.pop_back();
      arrays[name] = parse_npy(Bytes(std::move(bytes)));
    });
  }
  return arrays;
}

void write_npz(const std::filesystem::path& path, const Arrays& arrays) {
  std::list<std::string> headers;  // The library reads these when it closes the archive.
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot write '{}': {}", path.string(), zip_strerror(archive.get()));
  };
  for (const auto& [name, array] : arrays) {
    const auto fragment = [](std::string_view bytes) {
      return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                   bytes.size()};
    };
    const std::array parts = {fragment(headers.emplace_back(npy_header(array))),
                              fragment(array.data.view())};
    const int64_t index = zip_file_add(
        archive.get(), (name + ".npy").c_str(),
        zip_source_buffer_fragment(archive.get(), parts.data(), array.data.size() > 0 ? 2 : 1, 0),
        ZIP_FL_ENC_GUESS);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();
}

}  // namespace weft::cli
