#include "discovery/goals.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

namespace onnxsat::discovery {
namespace {

constexpr std::size_t kMostGoals = 200;
// A form must save this share of the left side's cost.
constexpr double kLeastShareSaved = 0.01;
// What one more operator must save, as a share of that.
constexpr double kPenaltyOfLength = 0.5;

struct Inverse {
  const char* undo;
  const char* redo;
  bool is_other_first;
};
constexpr std::array<Inverse, 6> kInverses = {{{"Sub", "Add", false},
                                               {"Div", "Mul", false},
                                               {"Add", "Sub", false},
                                               {"Mul", "Div", false},
                                               {"Sub", "Sub", true},
                                               {"Div", "Div", true}}};

void collect_new(const Form* form, std::set<const Form*>& parts) {
  if (form == nullptr || form->cell || !parts.insert(form).second) return;
  for (const Form* operand : form->operands) collect_new(operand, parts);
}

std::size_t append_cell(Pattern& pattern, Cell cell) {
  pattern.cells.push_back(std::move(cell));
  return pattern.cells.size() - 1;
}

std::size_t append_form(Pattern& pattern, const Form& form,
                        std::map<const Form*, std::size_t>& added) {
  if (form.cell) return *form.cell;
  if (const auto known = added.find(&form); known != added.end()) return known->second;
  const Kind& kind = form.group->kind;
  Cell cell{{}, {}, kind.element, kind.shape, kind.constant, form.scalar};
  if (form.op != nullptr) cell.op = *form.op;
  for (const Form* operand : form.operands)
    cell.operands.push_back(append_form(pattern, *operand, added));
  return added[&form] = append_cell(pattern, std::move(cell));
}

// The largest element is the least likely to be a 0 that many forms have.
std::int64_t telling_position(const Data& data) {
  return std::ranges::max_element(data, {}, [](double x) { return std::abs(x); }) - data.begin();
}

}  // namespace

Goals::Goals(Bank& bank, const frontend::Dialect& dialect, std::uint64_t seed)
    : bank_(bank),
      dialect_(dialect),
      seed_(seed),
      root_(bank.cells[bank.pattern.root]),
      elements_(product(root_.group->kind.shape)),
      count_(root_.group->kind.count),
      probe_(telling_position(root_.data)),
      tolerance_(tolerance_for(root_.data)),
      margin_(kLeastShareSaved * root_.cost),
      own_cost_(cost_of(bank.pattern, bank.pattern.root)),
      bound_(root_.cost - margin_) {
  add({root_.data, root_.group->kind.shape});
}

void Goals::add(Goal goal) {
  if (!fingerprints_.insert(fingerprint(goal.data)).second) return;
  const std::pair entry(goal.data[probe_], goals_.size());
  probes_.insert(std::ranges::upper_bound(probes_, entry), entry);
  goals_.push_back(std::move(goal));
}

void Goals::add_undone(const Op& undo, Op redo, const Form* other, bool is_other_first) {
  std::vector operands = {&root_};
  if (other != nullptr) operands.insert(is_other_first ? operands.begin() : operands.end(), other);
  Instance instance{.offer = {&undo}, .price = 0};
  for (const Form* operand : operands) instance.operands.push_back(operand->group);
  if (auto form = bank_.apply(instance, operands))
    add({std::move(form->data), form->group->kind.shape, std::move(redo), other, is_other_first});
}

void Goals::add_indirect() {
  using tensor::make_op;
  const Shape& shape = root_.group->kind.shape;
  for (const Terms& order : bank_.vocabulary.permutations(shape.size())) {
    add_undone(make_op("Transpose", {{"perm", order}}, 0),
               make_op("Transpose", {{"perm", inverse_order(order)}}, 0), nullptr, false);
  }
  for (const Form& other : bank_.forms) {
    if (goals_.size() >= kMostGoals) break;
    const Kind& kind = other.group->kind;
    if (!is_float(kind.element) || broadcast_plainly(kind.shape, shape) != shape) continue;
    for (const auto& [undo, redo, is_other_first] : kInverses)
      add_undone(make_op(undo, {}, 0), make_op(redo, {}, 0), &other, is_other_first);
  }
}

bool Goals::has_at_probe(double element) const {
  const auto first = std::ranges::lower_bound(probes_, std::pair(element - tolerance_, 0UZ));
  return first != probes_.end() && first->first <= element + tolerance_;
}

void Goals::compare(const Form& form) {
  const Kind& kind = form.group->kind;
  if (form.data.size() != root_.data.size() || kind.element != bank_.root().element) return;
  const double element = form.data[probe_];
  for (auto entry = std::ranges::lower_bound(probes_, std::pair(element - tolerance_, 0UZ));
       entry != probes_.end() && entry->first <= element + tolerance_; ++entry) {
    Goal& goal = goals_[entry->second];
    bank_.budget.spend(Budget::kInstruction * std::ssize(form.data));
    if (is_close(goal.data, form.data) && may_fit(kind.shape)) consider(form, goal);
  }
}

double Goals::cost_of(Goal& goal) {
  if (!goal.last) return 0;
  if (goal.cost) return *goal.cost;
  const Kind& root = root_.group->kind;
  std::vector<Cell> operands = {{{}, {}, root.element, goal.shape}};
  if (goal.other != nullptr) {
    const Kind& kind = goal.other->group->kind;
    operands.push_back({{}, {}, kind.element, kind.shape, kind.constant});
  }
  return goal.cost.emplace(bank_.price(*goal.last, std::move(operands), root.element, root.shape) +
                           (goal.other != nullptr ? goal.other->cost : 0));
}

// Beside what the model needs anyway.
double Goals::cost_of(const Pattern& pattern, std::size_t result) {
  bank_.budget.note(2 * Budget::kPrice);
  std::vector results = {result};
  for (std::size_t i = 0; i < pattern.cells.size(); ++i) {
    if (pattern.cells[i].needed) results.push_back(i);
  }
  return bank_.pricing.of(pattern.cells, results);
}

Rewrite Goals::rewrite_of(const Form& form, const Goal& goal) const {
  Rewrite rewrite{bank_.pattern, bank_.pattern.cells.size()};
  Pattern& pattern = rewrite.pattern;
  std::map<const Form*, std::size_t> added;
  rewrite.result = append_form(pattern, form, added);
  const auto append = [&](Op op, std::vector<std::size_t> operands, const Shape& shape) {
    const bool constant =
        std::ranges::all_of(operands, [&](std::size_t i) { return pattern.cells[i].constant; });
    rewrite.result = append_cell(
        pattern, {std::move(op), std::move(operands), bank_.root().element, shape, constant});
  };
  if (form.group->kind.shape != goal.shape)
    append(tensor::make_op("Reshape", {{"shape", goal.shape}}, 0), {rewrite.result}, goal.shape);
  if (!goal.last) return rewrite;
  std::vector operands = {rewrite.result};
  if (goal.other != nullptr) operands.push_back(append_form(pattern, *goal.other, added));
  if (goal.is_other_first) std::ranges::reverse(operands);
  append(*goal.last, operands, root_.group->kind.shape);
  return rewrite;
}

// The model's opset may lack an operator.
bool Goals::can_be_written(const Rewrite& rewrite) const {
  const std::vector<Cell>& cells = rewrite.pattern.cells;
  const auto number = [&](Term term) { return tensor::to_term(bank_.model(term).value()); };
  return std::ranges::all_of(cells | std::views::drop(rewrite.first_new), [&](const Cell& cell) {
    if (!cell.op || cell.constant || lacks_bias(*cell.op, cell.operands.size())) return true;
    std::vector<tensor::TensorType> types;
    for (const std::size_t i : cell.operands)
      types.push_back({cells[i].element, tensor::to_shape(bank_.model.sizes(cells[i].shape))});
    return frontend::can_express(map_terms(*cell.op, number), types, {}, dialect_);
  });
}

bool Goals::is_confirmed(const Rewrite& rewrite) {
  Budget& budget = bank_.budget;
  if (other_samples_.empty()) {
    // The step from an indirect goal may fail even there, as a division by 0 does.
    other_samples_.emplace_back(bank_.sample);
    for (const Spread spread : {Spread::wide, Spread::negative, Spread::narrow}) {
      other_samples_.push_back(budget.compiling(
          [&](auto& steps) { return draw_sample(bank_.pattern, spread, seed_, steps); }));
    }
  }
  return std::ranges::all_of(other_samples_, [&](const std::optional<Sample>& sample) {
    budget.note(4 * Budget::kMeaning);
    return !sample ||
           budget.compiling([&](auto& steps) { return agrees_on(rewrite, *sample, steps); });
  });
}

// Of two forms that cost about the same, the shorter is the better.
void Goals::consider(const Form& form, Goal& goal) {
  const double unfused = form.cost + cost_of(goal);
  if (unfused >= bound_) return;
  std::set<const Form*> parts;
  collect_new(&form, parts);
  collect_new(goal.other, parts);
  const double step = margin_ * kPenaltyOfLength;
  const double penalty = step * static_cast<double>(parts.size() + (goal.last ? 1 : 0));
  if (unfused + penalty >= best_unfused_) return;
  bank_.budget.note(Budget::kMeaning);
  Rewrite rewrite = rewrite_of(form, goal);
  if (!can_be_written(rewrite)) return;
  const double cost = cost_of(rewrite.pattern, rewrite.result);
  if (cost >= own_cost_ - margin_ || cost + penalty >= best_cost_ || !is_confirmed(rewrite)) return;
  rewrite.saving = own_cost_ - cost;
  best_cost_ = cost + penalty - step / 2;
  best_unfused_ = std::max(unfused, cost) + penalty - step / 2;
  bound_ = std::min(bound_, best_unfused_);
  found_.push_back(std::move(rewrite));
}

}  // namespace onnxsat::discovery
