// Adding, merging and rebuilding; storage.h describes the layout.
//
// A merge joins the member lists at once and leaves the absorbed class's uses for the rebuild. That
// rewrites each such use in place and looks the node up again: a hit is a congruence, and one more
// merge. Once no use is stale, changed facts spread to the parents, and then the analysis may
// modify classes. Either can cause more merges, so the three repeat until all are idle.

#include "egraph/egraph.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "egraph/analysis.h"
#include "egraph/storage.h"

namespace onnxsat::egraph {
namespace {

void require_known(const Storage& s, std::uint32_t id) {
  if (id >= s.nodes.size()) {
    throw std::out_of_range("the id is not from this e-graph");
  }
}

void mark_moved(Storage& s, NodeId id) {
  s.states[index(id)].moved = s.clock;
  s.kinds[s.nodes[index(id)].kind].latest = s.clock;
}

void mark_changed(Storage& s, NodeId id) {
  s.states[index(id)].changed = s.clock;
  mark_moved(s, id);
}

void mark_duplicate(Storage& s, NodeId id, NodeId survivor) {
  s.states[index(id)].twin = survivor;
  s.kinds[s.nodes[index(id)].kind].has_duplicates = true;
}

// Visits the live members and unlinks the others. Returns the link that ends the list.
template <typename Visit>
std::uint32_t& for_each_member(Storage& s, ClassId eclass, const Visit& visit) {
  std::uint32_t* link = &s.classes[index(eclass)].first_member;
  while (*link != kNone) {
    const NodeId member{*link};
    std::uint32_t& next = s.states[*link].next_member;
    if (s.is_live(member)) {
      visit(member);
      link = &next;
    } else {
      *link = next;
    }
  }
  return *link;
}

// Visits the uses by live nodes and unlinks the others.
template <typename Visit>
void for_each_use(Storage& s, ClassId eclass, const Visit& visit) {
  std::uint32_t* link = &s.classes[index(eclass)].first_use;
  while (*link != kNone) {
    Use& use = s.uses[*link];
    if (s.is_live(use.node)) {
      visit(use);
      link = &use.next;
    } else {
      *link = use.next;
    }
  }
}

void queue_modify(Storage& s, ClassId eclass) {
  if (!std::exchange(s.classes[index(eclass)].awaits_modify, true)) {
    s.to_modify.push_back(eclass);
  }
}

void queue_spreading(Storage& s, ClassId eclass) {
  if (!std::exchange(s.classes[index(eclass)].awaits_spreading, true)) {
    s.to_spread.push_back(eclass);
  }
}

// Old nodes go first, which is mostly children before parents, and nodes with many children last,
// so that they are not made again for each child.
void queue_remake(Storage& s, NodeId id) {
  constexpr std::size_t kManyChildren = 16;
  if (s.analysis != nullptr && !std::exchange(s.classes[index(id)].founder_awaits_remake, true)) {
    const std::uint64_t last = s.node(id).children.size() > kManyChildren ? 1 : 0;
    s.to_remake.push((last << 32U) | index(id));
  }
}

// The node over canonical children, which last until the next call.
[[gnu::always_inline]] inline Node canonical_form(Storage& s, const Node& given) {
  s.scratch_children.resize(given.children.size());
  for (std::size_t slot = 0; slot < given.children.size(); ++slot) {
    require_known(s, index(given.children[slot]));
    s.scratch_children[slot] = s.find(given.children[slot]);
  }
  return {given.op, given.payload, s.scratch_children};
}

std::uint32_t intern_kind(Storage& s, Op op, std::size_t arity) {
  std::uint32_t& kind = s.recent_kinds[op % s.recent_kinds.size()];
  if (kind < s.kinds.size() && s.kinds[kind].op == op && s.kinds[kind].arity == arity) {
    return kind;
  }
  kind = s.find_kind(op, arity);
  if (kind == kNone) {
    kind = static_cast<std::uint32_t>(s.kinds.size());
    s.kinds.push_back({.op = op, .arity = static_cast<std::uint32_t>(arity)});
    s.kinds_of_op[op].push_back(kind);
  }
  return kind;
}

// Makes a node readable, in a class of its own, while nothing points at it yet.
NodeId push_node(Storage& s, const Node& form, std::uint32_t hash) {
  if (s.nodes.size() + s.uses.size() + form.children.size() >= kNone) {
    throw std::length_error("the e-graph has run out of ids");
  }
  const NodeId id{static_cast<std::uint32_t>(s.nodes.size())};
  StoredNode stored{.kind = intern_kind(s, form.op, form.children.size()), .payload = form.payload};
  if (form.children.size() <= kInlineChildren) {
    for (std::size_t slot = 0; slot < form.children.size(); ++slot) {
      stored.cells[slot] = form.children[slot];
    }
  } else {
    stored.cells = {ClassId{static_cast<std::uint32_t>(s.wide_children.size())}, ClassId{hash}};
    s.wide_children.insert(s.wide_children.end(), form.children.begin(), form.children.end());
  }
  s.nodes.push_back(stored);
  s.states.push_back({.twin = id});
  s.leaders.push_back(first_class(id));
  s.classes.push_back({.first_member = index(id)});
  return id;
}

void pop_node(Storage& s) {
  s.nodes.pop_back();
  s.states.pop_back();
  s.leaders.pop_back();
  s.classes.pop_back();
}

void link_node(Storage& s, NodeId id, std::uint32_t hash) {
  const std::span<const ClassId> children = s.node(id).children;
  for (std::uint32_t slot = 0; slot < children.size(); ++slot) {
    ClassState& child = s.classes[index(children[slot])];
    s.uses.push_back({id, slot, child.first_use});
    child.first_use = static_cast<std::uint32_t>(s.uses.size() - 1);
    ++child.weight;
  }
  s.table.insert(hash, id);
  s.kinds[s.nodes[index(id)].kind].nodes.push_back(id);
  mark_changed(s, id);
  ++s.class_count;
  ++s.change_count;
}

void absorb_members(Storage& s, ClassId into, ClassId from, bool fact_changed) {
  std::uint32_t& end = for_each_member(s, from, [&](NodeId member) {
    s.leaders[index(member)] = into;
    if (fact_changed) {
      mark_changed(s, member);
    } else {
      mark_moved(s, member);
    }
  });
  ClassState& kept = s.classes[index(into)];
  ClassState& gone = s.classes[index(from)];
  end = kept.first_member;
  kept.first_member = std::exchange(gone.first_member, kNone);
  kept.weight += gone.weight;
  s.leaders[index(from)] = into;
  if (gone.first_use != kNone) {
    s.absorbed.push_back(from);
  }
}

// `reason` is none for a congruence.
void unite(Storage& s, NodeId a, NodeId b, std::optional<Reason> reason) {
  ClassId into = s.find(first_class(a));
  ClassId from = s.find(first_class(b));
  if (into == from) {
    return;
  }
  const std::uint32_t weight_a = s.classes[index(into)].weight;
  const std::uint32_t weight_b = s.classes[index(from)].weight;
  const bool a_is_absorbed = weight_a < weight_b || (weight_a == weight_b && from < into);
  if (a_is_absorbed) {
    std::swap(into, from);
    std::swap(a, b);
  }
  Joined joined;
  if (s.analysis != nullptr) {
    joined = s.analysis->on_merge(into, from);
    queue_modify(s, into);
  }
  if (joined.into_changed) {
    queue_spreading(s, into);
  }
  if (s.proofs) {
    s.proofs->link(b, a, reason, a_is_absorbed);
  }
  absorb_members(s, into, from, joined.from_changed || s.classes[index(from)].awaits_spreading);
  --s.class_count;
  ++s.change_count;
}

std::uint32_t stored_hash(const Storage& s, NodeId id) {
  const Node form = s.node(id);
  const bool is_wide = form.children.size() > kInlineChildren;
  return is_wide ? index(s.nodes[index(id)].cells[1]) : hash_node(form);
}

std::uint32_t rehash(std::uint32_t hash, std::uint32_t slot, ClassId from, ClassId to) {
  return hash - hash_child(slot, from) + hash_child(slot, to);
}

// Takes the node out of the table, replaces one child, and returns the new hash.
std::uint32_t replace_child(Storage& s, const Use& use, ClassId child) {
  const Node form = s.node(use.node);
  StoredNode& stored = s.nodes[index(use.node)];
  const std::uint32_t old_hash = stored_hash(s, use.node);
  const std::uint32_t hash = rehash(old_hash, use.slot, form.children[use.slot], child);
  s.table.erase(old_hash, use.node);
  if (form.children.size() > kInlineChildren) {
    s.wide_children[index(stored.cells[0]) + use.slot] = child;
    stored.cells[1] = ClassId{hash};
  } else {
    stored.cells[use.slot] = child;
  }
  return hash;
}

void repair_use(Storage& s, const Use& use, ClassId child) {
  const std::uint32_t hash = replace_child(s, use, child);
  const NodeId twin = s.lookup(s.node(use.node), hash);
  if (twin != kNoNode && twin < use.node) {
    mark_duplicate(s, use.node, twin);
  } else {
    if (twin != kNoNode) {
      s.table.erase(hash, twin);
      mark_duplicate(s, twin, use.node);
    }
    s.table.insert(hash, use.node);
    mark_changed(s, use.node);
    queue_remake(s, use.node);
  }
  if (twin != kNoNode) {
    unite(s, use.node, twin, std::nullopt);
  }
}

struct StaleUse {
  std::uint32_t use;
  ClassId child;  // The absorbed class that it names.
};

// A repair is a chain of cache misses: the use, its node, and two places in the table. Fetching
// each link for a whole batch first lets the misses overlap.
void repair_uses(Storage& s, std::span<const StaleUse> batch) {
  for (const StaleUse& stale : batch) {
    const Use& use = s.uses[stale.use];
    __builtin_prefetch(&s.nodes[index(use.node)]);
    __builtin_prefetch(&s.states[index(use.node)]);
    __builtin_prefetch(&s.classes[index(use.node)]);
    __builtin_prefetch(&s.leaders[index(use.node)]);
  }
  for (const StaleUse& stale : batch) {
    const Use& use = s.uses[stale.use];
    if (s.is_live(use.node)) {
      const std::uint32_t hash = stored_hash(s, use.node);
      s.table.prefetch(hash);
      s.table.prefetch(rehash(hash, use.slot, stale.child, s.find(stale.child)));
    }
  }
  for (const StaleUse& stale : batch) {
    Use& use = s.uses[stale.use];
    if (s.is_live(use.node)) {
      // The use changes lists first, since its repair may get its new class absorbed too.
      const ClassId child = s.find(stale.child);
      use.next = std::exchange(s.classes[index(child)].first_use, stale.use);
      repair_use(s, use, child);
    }
  }
}

void close_congruence(Storage& s) {
  constexpr std::size_t kBatch = 32;
  while (!s.absorbed.empty()) {
    std::array<StaleUse, kBatch> batch{};
    std::size_t size = 0;
    while (size < kBatch && !s.absorbed.empty()) {
      std::uint32_t& first_use = s.classes[index(s.absorbed.back())].first_use;
      batch[size++] = {first_use, s.absorbed.back()};
      first_use = s.uses[first_use].next;
      if (first_use == kNone) {
        s.absorbed.pop_back();
      }
    }
    repair_uses(s, std::span(batch).first(size));
  }
}

void spread_fact(Storage& s) {
  const ClassId queued = s.to_spread.back();
  s.to_spread.pop_back();
  s.classes[index(queued)].awaits_spreading = false;
  // If it was absorbed since, that has already marked its members and its uses.
  for_each_member(s, queued, [&](NodeId member) { mark_changed(s, member); });
  for_each_use(s, queued, [&](const Use& use) {
    mark_changed(s, use.node);
    queue_remake(s, use.node);
  });
  if (s.analysis != nullptr) {
    queue_modify(s, s.find(queued));
  }
}

void remake_node(const EGraph& graph, Storage& s) {
  const NodeId id{static_cast<std::uint32_t>(s.to_remake.top())};
  s.to_remake.pop();
  s.classes[index(id)].founder_awaits_remake = false;
  // A duplicate's survivor has the same children, so it is up to date or queued itself.
  if (s.is_live(id) && s.analysis->on_child_change(graph, id)) {
    queue_spreading(s, s.class_of_live(id));
  }
}

void modify_classes(EGraph& graph, Storage& s) {
  const std::size_t count = s.to_modify.size();
  for (std::size_t i = 0; i < count; ++i) {
    const ClassId eclass = s.to_modify[i];
    s.classes[index(eclass)].awaits_modify = false;
    if (s.find(eclass) == eclass) {
      s.analysis->modify(graph, eclass);
    }
  }
  s.to_modify.erase(s.to_modify.begin(), s.to_modify.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace

std::uint32_t Storage::find_kind(Op op, std::size_t arity) const {
  const auto found = kinds_of_op.find(op);
  if (found != kinds_of_op.end()) {
    for (const std::uint32_t kind : found->second) {
      if (kinds[kind].arity == arity) {
        return kind;
      }
    }
  }
  return kNone;
}

const std::vector<NodeId>& Storage::live_nodes(std::uint32_t kind) {
  Kind& entry = kinds[kind];
  if (std::exchange(entry.has_duplicates, false)) {
    std::erase_if(entry.nodes, [&](NodeId id) { return !is_live(id); });
  }
  return entry.nodes;
}

EGraph::EGraph(Analysis* analysis, Recording recording) : storage_(std::make_unique<Storage>()) {
  storage_->analysis = analysis;
  if (recording == Recording::kOn) {
    storage_->proofs.emplace();
  }
}

EGraph::EGraph(EGraph&&) noexcept = default;
EGraph& EGraph::operator=(EGraph&&) noexcept = default;
EGraph::~EGraph() = default;

Added EGraph::add(Op op, Payload payload, std::span<const ClassId> children) {
  Storage& s = *storage_;
  const Node form = canonical_form(s, {op, payload, children});
  const std::uint32_t hash = hash_node(form);
  if (const NodeId found = s.lookup(form, hash); found != kNoNode) {
    return {found, s.class_of_live(found), false};
  }
  // Copied now, because `children` may view an array that is about to grow.
  std::vector<ClassId> first_children;
  if (s.proofs) {
    first_children.assign(children.begin(), children.end());
  }
  const NodeId id = push_node(s, form, hash);
  if (s.analysis != nullptr) {
    try {
      s.analysis->on_add(*this, id);
    } catch (...) {
      pop_node(s);
      throw;
    }
    queue_modify(s, first_class(id));
  }
  link_node(s, id, hash);
  if (s.proofs) {
    s.proofs->add_node(first_children);
  }
  return {id, first_class(id), true};
}

std::optional<NodeId> EGraph::lookup(Op op, Payload payload,
                                     std::span<const ClassId> children) const {
  const Node form = canonical_form(*storage_, {op, payload, children});
  const NodeId found = storage_->lookup(form, hash_node(form));
  return found == kNoNode ? std::nullopt : std::optional(found);
}

bool EGraph::merge(ClassId a, ClassId b, Reason reason, std::span<const Premise> premises) {
  Storage& s = *storage_;
  if (find(a) == find(b)) {
    return false;
  }
  for (const Premise& premise : premises) {
    if (class_of(premise.from) != class_of(premise.to)) {
      throw std::invalid_argument("a premise of the merge does not hold");
    }
  }
  unite(s, founder(a), founder(b), reason);
  if (s.proofs) {
    s.proofs->add_premises(premises);
  }
  return true;
}

void EGraph::rebuild() {
  Storage& s = *storage_;
  if (is_rebuilt()) {
    return;
  }
  while (true) {
    close_congruence(s);
    if (!s.to_spread.empty()) {
      spread_fact(s);
    } else if (!s.to_remake.empty()) {
      remake_node(*this, s);
    } else if (!s.to_modify.empty()) {
      modify_classes(*this, s);
    } else {
      break;
    }
  }
  s.rebuilt_at_change = s.change_count;
  ++s.clock;
}

bool EGraph::is_rebuilt() const { return storage_->rebuilt_at_change == storage_->change_count; }

bool EGraph::is_recording() const { return storage_->proofs.has_value(); }

void EGraph::touch(ClassId eclass) {
  queue_spreading(*storage_, find(eclass));
  ++storage_->change_count;
}

ClassId EGraph::find(ClassId eclass) const {
  require_known(*storage_, index(eclass));
  return storage_->find(eclass);
}

Node EGraph::node(NodeId node) const {
  require_known(*storage_, index(node));
  return storage_->node(node);
}

NodeId EGraph::survivor(NodeId node) const {
  require_known(*storage_, index(node));
  LargeVector<NodeState>& states = storage_->states;
  while (!storage_->is_live(node)) {
    NodeId& twin = states[index(node)].twin;
    twin = states[index(twin)].twin;
    node = twin;
  }
  return node;
}

std::vector<ClassId> EGraph::classes() const {
  std::vector<ClassId> result;
  result.reserve(class_count());
  for (std::uint32_t id = 0; id < id_count(); ++id) {
    if (storage_->leaders[id] == ClassId{id}) {
      result.push_back(ClassId{id});
    }
  }
  return result;
}

std::vector<NodeId> EGraph::nodes(ClassId eclass) const {
  std::vector<NodeId> result;
  for_each_member(*storage_, find(eclass), [&](NodeId member) { result.push_back(member); });
  std::ranges::sort(result);
  return result;
}

std::size_t EGraph::node_count(ClassId eclass) const {
  std::size_t count = 0;
  for_each_member(*storage_, find(eclass), [&](NodeId) { ++count; });
  return count;
}

NodeId EGraph::oldest_node(ClassId eclass) const {
  NodeId oldest = kNoNode;
  for_each_member(*storage_, find(eclass),
                  [&](NodeId member) { oldest = std::min(oldest, member); });
  return oldest;
}

std::vector<NodeId> EGraph::nodes_with(Op op) const {
  std::vector<NodeId> result;
  const auto found = storage_->kinds_of_op.find(op);
  if (found == storage_->kinds_of_op.end()) {
    return result;
  }
  for (const std::uint32_t kind : found->second) {
    const std::vector<NodeId>& live = storage_->live_nodes(kind);
    result.insert(result.end(), live.begin(), live.end());
  }
  if (found->second.size() > 1) {
    std::ranges::sort(result);
  }
  return result;
}

std::vector<NodeId> EGraph::parents(ClassId eclass) const {
  std::vector<NodeId> result;
  for_each_use(*storage_, find(eclass), [&](const Use& use) { result.push_back(use.node); });
  std::ranges::sort(result);
  result.erase(std::ranges::unique(result).begin(), result.end());
  return result;
}

std::size_t EGraph::class_count() const { return storage_->class_count; }
std::size_t EGraph::node_count() const { return storage_->table.size(); }
std::size_t EGraph::id_count() const { return storage_->nodes.size(); }
std::uint64_t EGraph::change_count() const { return storage_->change_count; }
Stamp EGraph::now() const { return storage_->clock; }

}  // namespace onnxsat::egraph
