// Interning of terms, and what is computed once for each: its hash, its size and its bounds.

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "tensor/likely_size.h"
#include "tensor/term_node.h"

namespace onnxsat::tensor {
namespace {

constexpr Wide kInfinity = Wide{1} << 100;
constexpr int kLargestSize = 1 << 30;

struct WideInterval {
  Wide least;
  Wide greatest;
};

WideInterval widen(Interval range) {
  return {range.least == INT64_MIN ? -kInfinity : range.least,
          range.greatest == INT64_MAX ? kInfinity : range.greatest};
}

Interval narrow(Wide least, Wide greatest) {
  const auto clamp = [](Wide value) {
    return static_cast<std::int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
  };
  return {clamp(least), clamp(greatest)};
}

Wide saturating_product(Wide a, Wide b) {
  Wide result = 0;
  if (__builtin_mul_overflow(a, b, &result)) return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return std::clamp(result, -kInfinity, kInfinity);
}

Interval sum_bounds(const Terms& args) {
  WideInterval total{0, 0};
  for (const Term arg : args) {
    const auto [least, greatest] = widen(arg.bounds());
    total.least = std::min(total.least, least) == -kInfinity ? -kInfinity : total.least + least;
    total.greatest =
        std::max(total.greatest, greatest) == kInfinity ? kInfinity : total.greatest + greatest;
  }
  return narrow(total.least, total.greatest);
}

Interval product_bounds(const Terms& args) {
  Interval total{1, 1};
  for (const Term arg : args) {
    const WideInterval a = widen(total);
    const WideInterval b = widen(arg.bounds());
    const auto [least, greatest] = std::minmax(
        {saturating_product(a.least, b.least), saturating_product(a.least, b.greatest),
         saturating_product(a.greatest, b.least), saturating_product(a.greatest, b.greatest)});
    total = narrow(least, greatest);
  }
  return total;
}

Interval quotient_bounds(Interval a, Interval b) {
  if (b.least < 0) return {};
  if (b.least == b.greatest && b.least > 0) {
    return {a.least == INT64_MIN ? INT64_MIN : floor_quotient(a.least, b.least),
            a.greatest == INT64_MAX ? INT64_MAX : floor_quotient(a.greatest, b.least)};
  }
  return {std::min<std::int64_t>(a.least, 0), std::max<std::int64_t>(a.greatest, 0)};
}

Interval remainder_bounds(Interval a, Interval b) {
  if (b.least > 0) return {0, b.greatest == INT64_MAX ? INT64_MAX : b.greatest - 1};
  return a.least >= 0 && b.least >= 0 ? Interval{0, a.greatest} : Interval{};
}

Interval hull(std::span<const Term> args) {
  Interval total = args[0].bounds();
  for (const Term arg : args) {
    total = {std::min(total.least, arg.bounds().least),
             std::max(total.greatest, arg.bounds().greatest)};
  }
  return total;
}

Interval bounds_of(const TermNode& node) {
  if (node.sort != Sort::integer) return {};
  const auto arg = [&](int position) { return node.args[position].bounds(); };
  switch (node.kind) {
    case TermKind::literal:
      return {node.bits, node.bits};
    case TermKind::symbol:
      return node.bits == INT64_MIN ? Interval{} : Interval{node.bits, kSizeBound - 1};
    case TermKind::add:
      return sum_bounds(node.args);
    case TermKind::multiply:
      return product_bounds(node.args);
    case TermKind::floor_div:
      return quotient_bounds(arg(0), arg(1));
    case TermKind::modulo:
      return remainder_bounds(arg(0), arg(1));
    case TermKind::min:
      return {std::min(arg(0).least, arg(1).least), std::min(arg(0).greatest, arg(1).greatest)};
    case TermKind::max:
      return {std::max(arg(0).least, arg(1).least), std::max(arg(0).greatest, arg(1).greatest)};
    case TermKind::broadcast:
      return hull(node.args);
    case TermKind::ite:
      return hull(std::span(node.args).subspan(1));
    default:
      return {};
  }
}

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

struct Shard {
  std::mutex mutex;
  std::deque<TermNode> nodes;
  std::unordered_multimap<std::uint64_t, const TermNode*> by_hash;
};

Shard& shard_for(std::uint64_t hash) {
  // Never destroyed: terms in other static objects outlive any order of destruction.
  static auto* const shards = new std::array<Shard, 16>;
  return (*shards)[hash >> 60];
}

}  // namespace

Term intern(TermKind kind, Sort sort, Terms args, std::string_view name, std::int64_t bits,
            const TermNode* hint) {
  std::uint64_t hash = mix(mix(static_cast<int>(kind) * 4 + static_cast<int>(sort) + 1, 0), bits);
  for (const char letter : name) hash = mix(hash, letter);
  for (const Term arg : args) hash = mix(hash, arg.hash());
  if (hint != nullptr) hash = mix(hash, hint->hash);

  Shard& shard = shard_for(hash);
  const std::scoped_lock lock(shard.mutex);
  for (auto [entry, end] = shard.by_hash.equal_range(hash); entry != end; ++entry) {
    const TermNode& node = *entry->second;
    const bool same_head = node.kind == kind && node.sort == sort && node.bits == bits;
    if (same_head && node.args == args && node.name == name && node.hint == hint)
      return Term(&node);
  }
  TermNode& node = shard.nodes.emplace_back(kind, sort, bits, std::string(name), std::move(args),
                                            Interval{}, hash, 1, 0, hint);
  node.bounds = bounds_of(node);
  for (const Term arg : node.args) {
    node.size = static_cast<int>(
        std::min<std::int64_t>(kLargestSize, std::int64_t{node.size} + arg.size()));
    node.height = std::max(node.height, arg.node()->height);
  }
  if (kind == TermKind::sum || kind == TermKind::maximum) {
    // A binder keeps its variables' names when its body gets lower. It must then keep its height
    // too, or one around it could take the same name.
    const std::size_t first = kind == TermKind::sum ? 1 : 2;
    if (first < node.args.size()) {
      node.height = std::max(node.height, std::stoi(node.args[first].name().substr(2)));
    }
    ++node.height;
  }
  shard.by_hash.emplace(hash, &node);
  return Term(&node);
}

Term::Term(std::int64_t value) {
  constexpr std::int64_t kLeastCached = -2;
  constexpr std::int64_t kCached = 130;
  const auto make = [](std::int64_t number) {
    return intern(TermKind::literal, Sort::integer, {}, "", number).node();
  };
  static const auto small = [&] {
    std::array<const TermNode*, kCached> nodes{};
    for (std::int64_t i = 0; i < kCached; ++i) nodes[i] = make(i + kLeastCached);
    return nodes;
  }();
  const bool cached = value >= kLeastCached && value < kLeastCached + kCached;
  node_ = cached ? small[value - kLeastCached] : make(value);
}

TermKind Term::kind() const { return node_->kind; }
Sort Term::sort() const { return node_->sort; }
std::span<const Term> Term::args() const { return node_->args; }
const std::string& Term::name() const { return node_->name; }
Interval Term::bounds() const { return node_->bounds; }
std::uint64_t Term::hash() const { return node_->hash; }
int Term::size() const { return node_->size; }
bool Term::is_true() const { return *this == truth(true); }
bool Term::is_false() const { return *this == truth(false); }

std::optional<std::int64_t> Term::as_integer() const {
  if (kind() != TermKind::literal || sort() != Sort::integer) return std::nullopt;
  return node_->bits;
}

std::optional<double> Term::as_real() const {
  if (kind() != TermKind::literal || sort() != Sort::real) return std::nullopt;
  return std::bit_cast<double>(node_->bits);
}

bool TermOrder::operator()(Term a, Term b) const {
  if (a == b) return false;
  const auto head = [](const TermNode& node) {
    return std::tie(node.kind, node.name, node.bits, node.hash, node.sort);
  };
  if (head(*a.node()) != head(*b.node())) return head(*a.node()) < head(*b.node());
  return std::ranges::lexicographical_compare(a.args(), b.args(), *this);
}

Term real(double value) {
  return intern(TermKind::literal, Sort::real, {}, "", std::bit_cast<std::int64_t>(value));
}

Term truth(bool value) {
  static const Term yes = intern(TermKind::literal, Sort::boolean, {}, "", 1);
  static const Term no = intern(TermKind::literal, Sort::boolean, {}, "", 0);
  return value ? yes : no;
}

Term dimension(std::string_view name, std::int64_t least) {
  return intern(TermKind::symbol, Sort::integer, {}, name, least);
}

Term hinted_dimension(std::string_view name, Term hint, std::int64_t least) {
  return intern(TermKind::symbol, Sort::integer, {}, name, least, likely(hint).node());
}

Term likely(Term size) {
  return substitute(size, [](Term part) {
    const TermNode* hint = part.node()->hint;
    return hint != nullptr ? std::optional(Term(hint)) : std::nullopt;
  });
}

std::optional<std::int64_t> typical_value(Term size,
                                          const std::map<std::string, std::int64_t>& sizes) {
  const auto value_of = [&](Term symbol) -> std::optional<Scalar> {
    if (const auto found = sizes.find(symbol.name()); found != sizes.end()) return found->second;
    const Term hint = likely(symbol);
    return hint != symbol ? typical_value(hint, sizes) : std::nullopt;
  };
  const auto value = size.sort() == Sort::integer ? evaluate(size, {value_of}) : std::nullopt;
  return value.transform([](Scalar number) { return std::get<std::int64_t>(number); });
}

Term variable(std::string_view name, Sort sort) {
  return intern(TermKind::symbol, sort, {}, name, INT64_MIN);
}

Term read(std::string_view tensor, Sort sort, Terms index) {
  return intern(TermKind::read, sort, std::move(index), tensor);
}

Term apply(std::string_view function, Sort sort, Terms args) {
  return intern(TermKind::apply, sort, std::move(args), function);
}

}  // namespace onnxsat::tensor
