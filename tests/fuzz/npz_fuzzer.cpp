// Any bytes are refused with an Error, or are read as arrays. They are tried as a whole archive,
// and as one array inside a sound archive, since no mutation would get past its checksum.

#include <zlib.h>

#include <cstdint>

#include "io/error.h"
#include "runtime/npz.h"

namespace {

std::string little_endian(std::uint64_t number) {
  return {reinterpret_cast<const char*>(&number), 4};
}

std::string archive_of(const std::string& array) {
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(array.data()), array.size());
  const std::string size = little_endian(array.size());
  const std::string member = "PK\3\4" + std::string(26, '\0') + array;
  const std::string entry = "PK\1\2" + std::string(12, '\0') + little_endian(checksum) + size +
                            size + std::string(18, '\0');
  return member + entry + "PK\5\6" + little_endian(0) + little_endian(0x10001) +
         little_endian(entry.size()) + little_endian(member.size()) + std::string(2, '\0');
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  for (const std::string& archive : {bytes, archive_of(bytes)}) {
    try {
      onnxsat::runtime::parse_npz(archive, "fuzz");
    } catch (const onnxsat::Error&) {
      continue;
    }
  }
  return 0;
}
