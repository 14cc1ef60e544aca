#include "egraph/large_vector.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace onnxsat::egraph {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

// Below this, a mapping of its own costs more than it saves.
constexpr std::size_t kLeastMapped = kHugePage / 2;

std::size_t whole_pages(std::size_t bytes) {
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

}  // namespace

void* allocate_large(std::size_t bytes) {
  if (bytes < kLeastMapped) {
    return ::operator new(bytes);
  }
  // Maps a page too many, and trims both ends to align the rest.
  const std::size_t size = whole_pages(bytes);
  void* mapped =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    throw std::bad_alloc();
  }
  const auto address = reinterpret_cast<std::uintptr_t>(mapped);
  const std::size_t lead = whole_pages(address) - address;
  char* start = static_cast<char*>(mapped) + lead;
  if (lead > 0) {
    munmap(mapped, lead);
  }
  munmap(start + size, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(start, size, MADV_HUGEPAGE);
#endif
  return start;
}

void free_large(void* memory, std::size_t bytes) noexcept {
  if (bytes < kLeastMapped) {
    ::operator delete(memory);
  } else {
    munmap(memory, whole_pages(bytes));
  }
}

}  // namespace onnxsat::egraph
