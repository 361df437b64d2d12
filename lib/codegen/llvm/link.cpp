#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>

#include <mutex>

#include "base/bytes.h"
#include "codegen/llvm/codegen.h"

LLD_HAS_DRIVER(elf)

namespace weft::llvm_codegen {

std::string link(const std::vector<std::string>& objects) {
  llvm::SmallString<128> name;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("weft", name)) {
    fail("cannot create a temporary folder: {}", error.message());
  }
  const std::filesystem::path folder = std::string(name);
  const auto clean_up =
      llvm::make_scope_exit([&] { std::ignore = llvm::sys::fs::remove_directories(name); });

  const std::filesystem::path library = folder / "kernels.so";
  std::vector<std::string> args = {"ld.lld", "-shared", "--threads=1", "-o", library};
  for (const std::string& object : objects) {
    args.push_back(folder / fmt::format("{}.o", args.size()));
    write_file(args.back(), object);
  }

  static std::mutex mutex;  // lld keeps global state.
  const std::scoped_lock lock(mutex);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const auto words = mapped(args, [](const std::string& arg) { return arg.c_str(); });
  if (lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail("linking the kernels failed: {}", messages);
  }
  return std::string(Bytes::map_file(library).view());
}

}  // namespace weft::llvm_codegen
