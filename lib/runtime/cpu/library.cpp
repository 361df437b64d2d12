#include "runtime/cpu/library.h"

#include <dlfcn.h>

#include "base/cpu_features.h"
#include "base/support.h"

namespace weft::cpu {
namespace {

void check_cpu(const artifact::Header& header) {
  if (header.architecture()->str() != artifact::host_architecture()) {
    fail("the artifact is for {}, and this machine is {}", header.architecture()->str(),
         artifact::host_architecture());
  }
  std::vector<std::string> missing;
  for (const artifact::Requirement* feature : *header.devices()->Get(0)->requirements()) {
    if (!contains(host_cpu_features(), feature->name()->str()))
      missing.push_back(feature->name()->str());
  }
  if (!missing.empty()) {
    fail("the artifact needs {}, which this CPU lacks; compile it here, or with an older --cpu",
         fmt::join(missing, ", "));
  }
}

}  // namespace

Library::Library(const artifact::Reader& reader) {
  const artifact::Header& header = reader.header();
  if (header.cpu_code()->size() == 0) return;
  check_cpu(header);
  write_file(file_.path(), reader.section(*header.cpu_code()).view());
  void* handle = dlopen(file_.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("cannot load the artifact's code: {}", dlerror());
  handle_ = std::shared_ptr<void>(handle, dlclose);
  for (const artifact::Kernel* kernel : *header.kernels()) {
    void* symbol = dlsym(handle, artifact::symbol_of_kernel(kernels_.size()).c_str());
    if (symbol == nullptr && kernel->spirv() == nullptr)
      fail("the artifact has no code for kernel {}", kernel->name()->str());
    kernels_.push_back(reinterpret_cast<artifact::CpuKernel>(symbol));
  }
}

}  // namespace weft::cpu
