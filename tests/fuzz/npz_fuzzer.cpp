// Any bytes are refused with an Error, or are read as arrays. They are tried as a whole archive,
// and as one array, since no mutation of an archive would get past its checksum.

#include <cstdint>

#include "io/error.h"
#include "runtime/npy.h"
#include "runtime/npz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  const std::size_t array = bytes.find(onnxsat::runtime::kNpyMagic);
  for (const std::string& file : {bytes, array == std::string::npos ? "" : bytes.substr(array)}) {
    try {
      onnxsat::runtime::parse_npz(file, "fuzz");
    } catch (const onnxsat::Error&) {
      continue;
    }
  }
  return 0;
}
