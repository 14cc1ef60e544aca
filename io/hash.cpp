#include "io/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace onnxsat::io {

std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace onnxsat::io
