/// NumPy's .npy and .npz files.
#pragma once

#include <map>

#include "base/array.h"

namespace weft::cli {

using Arrays = std::map<std::string, Array>;

/// As Python spells it: "np.float32".
std::string numpy_name_of(DType type);

/// Takes either byte order and either axis order.
Array read_npy(const std::filesystem::path& path);
Arrays read_npz(const std::filesystem::path& path);
void write_npz(const std::filesystem::path& path, const Arrays& arrays);

}  // namespace weft::cli
