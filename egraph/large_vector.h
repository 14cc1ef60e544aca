#pragma once

#include <cstddef>
#include <vector>

namespace onnxsat::egraph {

void* allocate_large(std::size_t bytes);
void free_large(void* memory, std::size_t bytes) noexcept;

// Puts arrays of megabytes on huge pages where the system has them. The engine reads its arrays at
// random, and on small pages most of its time goes to page faults and address translation.
template <typename T>
struct LargeAllocator {
  using value_type = T;

  LargeAllocator() = default;
  template <typename Other>
  explicit LargeAllocator(const LargeAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_large(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) noexcept { free_large(memory, count * sizeof(T)); }
  bool operator==(const LargeAllocator&) const = default;
};

template <typename T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

}  // namespace onnxsat::egraph
