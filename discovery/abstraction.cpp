// A product of two 256 x 256 matrices is a product of M x K and K x N. To find that, each axis of
// each leaf gets a symbol of its own. The operator table then says what each node needs, and the
// equations among those conditions are solved. Where there is a choice, as in a broadcast, the
// model's own sizes make it.

#include "discovery/abstraction.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

namespace onnxsat::discovery {
namespace {

using tensor::TermKind;

struct NoPattern {};

// An exporter's 0.70710677 means 1 / sqrt(2), and only that makes an identity exact.
Term intended(double number) {
  constexpr double kLastPlaces = 2.4e-7;
  constexpr double kLargestWhole = 1024;
  const double size = std::abs(number);
  if (size == 0 || tensor::convert(number, ElementType::bfloat16) == tensor::Scalar(number))
    return tensor::real(number);
  for (const double power : {-1.0, 2.0, -2.0}) {
    const double whole = std::round(std::pow(size, power));
    if (whole < 2 || whole > kLargestWhole) continue;
    if (std::abs(std::pow(whole, 1 / power) - size) > kLastPlaces * size) continue;
    Term exact = tensor::real(whole);
    if (power != -1) exact = tensor::apply("sqrt", tensor::Sort::real, {exact});
    if (power < 0) exact = inverse(exact);
    return number < 0 ? -exact : exact;
  }
  return tensor::real(number);
}

class Abstraction {
 public:
  Abstraction(const Survey& survey, const Region& region) : survey_(survey), region_(region) {
    for (const std::uint32_t node : region.nodes)
      slices_ += survey.graph.nodes[node].op.is("Slice") ? 1 : 0;
  }

  Pattern run() {
    for (const std::uint32_t node : region_.nodes) add_node(node);
    pattern_.root = pattern_.cells.size() - 1;
    for (const std::uint32_t node : region_.beside) add_node(node);
    for (Cell& cell : pattern_.cells) {
      cell.shape = resolved(cell.shape);
      if (cell.op) cell.op = map_terms(*cell.op, [this](Term term) { return resolved(term); });
    }
    pattern_.conditions = resolved(pattern_.conditions);
    std::erase_if(pattern_.unknowns,
                  [this](const Unknown& entry) { return solved_.contains(entry.symbol); });
    return std::move(pattern_);
  }

 private:
  using Role = Unknown::Role;

  Term fresh(Term value, Role role, std::string attribute = "") {
    const std::string name = fmt::format("u{}", pattern_.unknowns.size());
    const Term symbol = value.bounds().least >= 0 && value.sort() == tensor::Sort::integer
                            ? tensor::dimension(name)
                            : tensor::variable(name, value.sort());
    pattern_.unknowns.push_back({symbol, value, role, std::move(attribute), symbol});
    model_.set(symbol, evaluate(value).value());
    return symbol;
  }

  Term fresh_size(std::int64_t size) { return fresh(size, size > 1 ? Role::size : Role::unit); }

  [[nodiscard]] Term resolved(Term term) const {
    return substitute(term, [this](Term part) -> std::optional<Term> {
      const auto found = solved_.find(part);
      return found == solved_.end() ? std::nullopt : std::optional(resolved(found->second));
    });
  }

  [[nodiscard]] Terms resolved(Terms terms) const {
    for (Term& term : terms) term = resolved(term);
    return terms;
  }

  // Units stay symbols, so that a batch of 1 can be followed through the region.
  [[nodiscard]] Term simplified(Term term) const {
    return substitute(resolved(term), [this](Term part) -> std::optional<Term> {
      const Unknown* entry = pattern_.unknown(part);
      if (entry == nullptr || entry->role != Role::setting) return std::nullopt;
      return entry->value;
    });
  }

  [[nodiscard]] std::int64_t number_of(Term term) const {
    const auto number = survey_.number(term);
    if (!number) throw NoPattern();
    return *number;
  }

  bool solve(Term a, Term b) {
    if (b.kind() == TermKind::modulo) std::swap(a, b);
    if (a.kind() == TermKind::modulo && b == 0 && a.args()[0].kind() == TermKind::symbol) {
      const Term multiple = a.args()[0];
      const Term divisor = a.args()[1];
      solved_[multiple] = divisor * fresh_size(model_.integer(multiple) / model_.integer(divisor));
      return true;
    }
    const Term difference = a - b;
    std::optional<std::pair<Term, Term>> best;
    for (const Unknown& entry : pattern_.unknowns) {
      const Term rest = substitute(difference, entry.symbol, 0);
      if (difference - rest != entry.symbol && difference - rest != -entry.symbol) continue;
      const Term value = difference - rest == entry.symbol ? -rest : rest;
      if (entry.role == Role::unit && !pattern_.settled(value).as_integer()) continue;
      if (!best || value.bounds().least >= 0) best = {entry.symbol, value};
    }
    if (best) solved_.insert(*best);
    return best.has_value();
  }

  void require(Term given) {
    const Term condition = simplified(given);
    if (condition.is_true()) return;
    if (!model_.holds(condition)) throw NoPattern();
    const Terms parts(condition.args().begin(), condition.args().end());
    if (condition.kind() == TermKind::conjunction) {
      for (const Term part : parts) require(part);
    } else if (condition.kind() == TermKind::disjunction) {
      // Two sizes of 1 are rather equal than both 1.
      require(std::ranges::max(parts, {}, [this](Term part) {
        return std::pair(model_.holds(part), symbols_of(part).size());
      }));
    } else if (condition.kind() != TermKind::equal || !solve(parts[0], parts[1])) {
      pattern_.conditions.push_back(condition);
    }
  }

  std::size_t cell_of(tensor::ValueId value) {
    const auto [entry, is_new] = cells_.try_emplace(value, pattern_.cells.size());
    if (!is_new) return entry->second;
    Cell leaf{.element = survey_.graph[value].type.element,
              .constant = survey_.constant[index_of(value)]};
    const std::vector<std::int64_t> sizes = survey_.sizes(value).value();
    for (const auto [size, term] : std::views::zip(sizes, *survey_.graph[value].type.shape)) {
      leaf.shape.push_back(fresh_size(size));
      pattern_.unknowns.back().is_dynamic = size > 1 && !term.as_integer();
    }
    if (const auto number = survey_.uniform(value))
      leaf.value = fresh(intended(*number), Role::setting);
    pattern_.cells.push_back(std::move(leaf));
    return entry->second;
  }

  // Takes a factor of that size out of `whole`, which becomes a product if it is none yet.
  Term split_off(Term& whole, std::int64_t size) {
    whole = resolved(whole);
    const Terms symbols = symbols_of(whole);
    for (const Term factor : symbols) {
      const Term rest = substitute(whole, factor, 1);
      if (rest * factor != whole || model_.integer(factor) != size) continue;
      whole = rest;
      return factor;
    }
    for (const Term factor : symbols) {
      const Term rest = substitute(whole, factor, 1);
      if (rest * factor != whole || model_.integer(factor) % size != 0) continue;
      const Term first = fresh_size(size);
      const Term second = fresh_size(model_.integer(factor) / size);
      solved_[factor] = first * second;
      whole = rest * second;
      return first;
    }
    throw NoPattern();
  }

  // Each new axis is a run of old ones, or a factor of one.
  Terms regrouped(Terms from, const Terms& to) {
    Terms result;
    auto next = from.begin();
    for (const Term wanted : to) {
      std::int64_t left = number_of(wanted);
      Term size = 1;
      if (left == 1 && next != from.end() && model_.integer(*next) == 1) size = *next++;
      while (left > 1) {
        if (next == from.end()) throw NoPattern();
        const std::int64_t offered = model_.integer(*next);
        const std::int64_t taken = std::gcd(offered, left);
        if (taken != offered && taken != left) throw NoPattern();
        size = size * (taken == offered ? *next++ : split_off(*next, taken));
        left /= taken;
      }
      result.push_back(size);
    }
    return result;
  }

  // Slices that meet in the model, or that fall on the seams of a Concat, do so at any size.
  Term cut(std::int64_t position) {
    const auto same = std::ranges::find(cuts_, position, [&](Term t) { return model_.integer(t); });
    return same != cuts_.end() && position > 1 ? *same : fresh_size(position);
  }

  void abstract_slice(Op& op, Term length) {
    const std::int64_t step = number_of(op.term("step"));
    const std::int64_t first = number_of(op.term("start"));
    const std::int64_t taken = number_of(op.term("count"));
    const std::int64_t available = model_.integer(length);
    const Term count = taken == available ? length : cut(taken);
    const Term start = step < 0 && first + 1 == available ? length - 1 : cut(first);
    if (slices_ > 1 && step == 1 && first + taken == available)
      require(equal(start + count, length));
    cuts_.insert(cuts_.end(), {start + count, start, count});
    op.set("start", start);
    op.set("count", count);
    op.set("step", step == 1 ? Term(1) : settings("step", {step})[0]);
  }

  // Attributes of one operator that are equal in the model share their symbols.
  Terms settings(const std::string& attribute, const Terms& values) {
    const auto [entry, is_new] = settings_.try_emplace(type_ + attribute + to_string(values));
    for (std::size_t i = 0; is_new && i < values.size(); ++i) {
      entry->second.push_back(fresh(values[i], Role::setting, attribute));
      pattern_.unknowns.back().family = entry->second[0];
    }
    return entry->second;
  }

  tensor::AttributeValue abstract_attribute(const tensor::AttributeSpec& spec,
                                            const tensor::AttributeValue& value) {
    using enum tensor::AttributeKind;
    if (spec.kind <= element_type) return value;
    // Hardly a model has others, and a rule is easier to read and to prove without.
    if (spec.name == "dilations" && product(terms_of(value)) == 1) return value;
    Terms terms = terms_of(value);
    if (spec.kind == real) {
      const auto number = evaluate(terms.at(0)).transform(tensor::to_double);
      if (!number || std::isnan(*number)) throw NoPattern();
      return std::isinf(*number) ? terms[0] : settings(spec.name, {intended(*number)})[0];
    }
    for (Term& term : terms) {
      const std::int64_t number = number_of(term);
      const bool is_size = spec.kind == sizes || (spec.kind == size && number > 1);
      term = is_size ? fresh_size(number) : Term(number);
    }
    if (spec.kind == size) return terms[0];
    if (spec.kind == integer) return settings(spec.name, terms)[0];
    return spec.kind == sizes ? terms : settings(spec.name, terms);
  }

  Op abstract_op(Op op, const Shape& operand) {
    type_ = op.type;
    if (op.is("Reshape")) {
      op.set("shape", regrouped(operand, op.terms("shape")));
    } else if (op.is("Slice")) {
      abstract_slice(op, operand[op.integer("axis")]);
    } else {
      for (auto&& [spec, attribute] : std::views::zip(op.definition->attributes, op.attributes))
        attribute.value = abstract_attribute(spec, attribute.value);
    }
    return op;
  }

  // A window that covers all of a small image could pass for any larger one.
  void leave_room(const Op& op, const Cell& cell) {
    Terms kernel;
    if (op.find("kernel_shape") != nullptr) {
      kernel = op.terms("kernel_shape");
    } else {
      kernel.append_range(resolved(pattern_.cells[cell.operands[1]].shape) | std::views::drop(2));
      for (Unknown& entry : pattern_.unknowns) {
        if (!std::ranges::contains(kernel, entry.symbol)) continue;
        entry.role = Role::setting;
        entry.family = kernel[0];
      }
    }
    const Shape& image = pattern_.cells[cell.operands[0]].shape;
    for (const auto [size, window] : std::views::zip(image | std::views::drop(2), kernel))
      require(at_most(std::min(model_.integer(size), model_.integer(window) + 1), size));
  }

  // A sum of two terms could pass for a doubling, or for one Add.
  void leave_terms(const Cell& cell) {
    for (const std::int64_t axis : cell.op->integers("axes")) {
      const Term size = pattern_.cells[cell.operands[0]].shape[axis];
      if (model_.integer(size) >= 3) require(at_most(3, size));
    }
  }

  void add_node(std::uint32_t position) {
    const tensor::Node& node = survey_.graph.nodes[position];
    Cell cell{.element = survey_.graph[node.outputs[0]].type.element,
              .needed = std::ranges::contains(region_.needed, position)};
    for (const tensor::ValueId operand : survey_.operands(node))
      cell.operands.push_back(cell_of(operand));
    cell.op = abstract_op(node.op, resolved(pattern_.cells[cell.operands[0]].shape));
    if (slides(*cell.op)) leave_room(*cell.op, cell);
    if (cell.op->find("axes") != nullptr) leave_terms(cell);
    std::vector<tensor::TensorType> types;
    for (const std::size_t operand : cell.operands) {
      Shape shape = pattern_.cells[operand].shape;
      for (Term& size : shape) size = simplified(size);
      if (node.op.is("Concat")) cuts_.push_back(shape[node.op.integer("axis")]);
      types.push_back({pattern_.cells[operand].element, std::move(shape)});
    }
    const tensor::Meaning defined =
        meaning_of(map_terms(*cell.op, [this](Term term) { return simplified(term); }), types);
    for (const tensor::Condition& condition : defined.conditions) require(condition.holds);
    cell.shape = defined.result.shape;
    for (const Term size : cell.shape) {
      if (model_.integer(size) > 1) require(at_most(2, size));
      if (model_.integer(size) == 1) require(pattern_.settled(equal(resolved(size), 1)));
    }
    cells_[node.outputs[0]] = pattern_.cells.size();
    pattern_.cells.push_back(std::move(cell));
  }

  const Survey& survey_;
  const Region& region_;
  int slices_ = 0;
  Pattern pattern_;
  Values model_;
  std::unordered_map<Term, Term> solved_;
  std::map<tensor::ValueId, std::size_t> cells_;
  std::map<std::string, Terms> settings_;
  Terms cuts_;
  // Of the node at hand.
  std::string type_;
};

}  // namespace

std::optional<Pattern> abstract(const Survey& survey, const Region& region) {
  try {
    return Abstraction(survey, region).run();
  } catch (const NoPattern&) {
    return std::nullopt;
  }
}

}  // namespace onnxsat::discovery
