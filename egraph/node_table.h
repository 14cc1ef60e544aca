#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "egraph/ids.h"
#include "egraph/large_vector.h"

namespace onnxsat::egraph {

inline constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();
inline constexpr NodeId kNoNode{kNone};

// The hash-cons: node ids by hash, with linear probing. The keys stay in the node array. It is not
// a library's set because the engine supplies hashes that it updates in place, and prefetches.
class NodeTable {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  template <typename Equal>
  [[nodiscard]] NodeId find(std::uint32_t hash, const Equal& equal) const {
    for (std::size_t at = hash & mask_;; at = (at + 1) & mask_) {
      const Slot slot = slots_[at];
      if (slot.node == kNoNode || (slot.hash == hash && equal(slot.node))) {
        return slot.node;
      }
    }
  }

  void prefetch(std::uint32_t hash) const { __builtin_prefetch(&slots_[hash & mask_]); }

  void insert(std::uint32_t hash, NodeId node) {
    if (++size_ * 2 > slots_.size()) {
      grow();
    }
    place({hash, node});
  }

  // Moves later entries back into the gap, so that there are no tombstones.
  void erase(std::uint32_t hash, NodeId node) {
    std::size_t gap = hash & mask_;
    while (slots_[gap].node != node) {
      gap = (gap + 1) & mask_;
    }
    for (std::size_t at = (gap + 1) & mask_; slots_[at].node != kNoNode; at = (at + 1) & mask_) {
      if (((at - slots_[at].hash) & mask_) >= ((at - gap) & mask_)) {
        slots_[gap] = slots_[at];
        gap = at;
      }
    }
    slots_[gap] = {};
    --size_;
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    NodeId node = kNoNode;
  };

  void place(Slot slot) {
    std::size_t at = slot.hash & mask_;
    while (slots_[at].node != kNoNode) {
      at = (at + 1) & mask_;
    }
    slots_[at] = slot;
  }

  void grow() {
    const LargeVector<Slot> old = std::exchange(slots_, LargeVector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (const Slot slot : old) {
      if (slot.node != kNoNode) {
        place(slot);
      }
    }
  }

  LargeVector<Slot> slots_ = LargeVector<Slot>(16);
  std::size_t mask_ = 15;
  std::size_t size_ = 0;
};

}  // namespace onnxsat::egraph
