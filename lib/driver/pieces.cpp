#include "driver/pieces.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <ostream>

#include "base/support.h"

namespace weft::driver {

int64_t Pieces::add(std::string_view piece, int64_t alignment) {
  static const std::string zeros(artifact::kPageSize, '\0');
  const int64_t start = round_up(size_, alignment);
  pieces_.emplace_back(zeros.data(), start - size_);
  pieces_.push_back(piece);
  size_ = start + std::ssize(piece);
  return start;
}

artifact::Section Pieces::add_section(const Pieces& content) {
  const int64_t offset = add({}, content.size_ > 0 ? artifact::kPageSize : 1);
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (std::string_view piece : content.pieces_) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
    add(piece);
  }
  return {static_cast<uint64_t>(offset), static_cast<uint64_t>(content.size_),
          XXH3_64bits_digest(&state)};
}

void Pieces::write(std::ostream& stream) const {
  for (std::string_view piece : pieces_) stream << piece;
}

}  // namespace weft::driver
