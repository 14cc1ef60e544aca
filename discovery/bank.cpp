#include "discovery/bank.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace onnxsat::discovery {
namespace {

// A tuple of groups is one number.
constexpr int kGroupBits = 12;
constexpr std::size_t kMostGroups = (1 << kGroupBits) - 1;
// About 100 MB, with what each form takes beside its data.
constexpr std::int64_t kMostStoredElements = 12'000'000;
constexpr std::int64_t kElementsPerForm = 24;

// Such as x / x, which is a roundabout way to a constant.
bool is_flat(const Data& data) {
  const auto differs = [&](double element) { return std::abs(element - data[0]) > 1e-9; };
  return data.size() > 1 && std::ranges::none_of(data, differs);
}

}  // namespace

// The optimizer stores no constant that only repeats another.
bool Instance::is_constant() const {
  return !offer.op->is("Expand") &&
         std::ranges::all_of(operands, [](const Group* group) { return group->kind.constant; });
}

Bank::Bank(const Pattern& source, Sample drawn, const cost::Context& context, Budget& work)
    : pattern(source),
      model(source.model_values()),
      sample(std::move(drawn)),
      pricing(source, context),
      vocabulary(source),
      budget(work) {
  add_cells();
  for (const Term scalar : vocabulary.scalars()) {
    offer({.scalar = scalar,
           .group = group_of(root().element, {}, true),
           .data = {tensor::to_double(sample.values(scalar).value())}},
          Vocabulary::kOwn);
  }
}

void Bank::add_cells() {
  std::vector<double> prices(pattern.cells.size());
  for (std::size_t i = 0; i < pattern.cells.size(); ++i) {
    const Cell& cell = pattern.cells[i];
    largest = std::max(largest, model.count(cell.shape));
    const bool is_free = !cell.op || cell.needed;
    std::vector<Cell> operands;
    for (const std::size_t operand : cell.operands) operands.push_back(pattern.cells[operand]);
    if (!is_free) prices[i] = price(*cell.op, std::move(operands), cell.element, cell.shape);
    Form& form = cells.emplace_back(Form{.cell = i, .data = sample.data[i]});
    form.group = group_of(cell.element, pattern.settled(cell.shape), cell.constant);
    const std::vector<bool> behind = cells_behind(pattern.cells, std::array{i});
    for (std::size_t j = 0; j <= i; ++j) form.cost += behind[j] ? prices[j] : 0;
    if (i != pattern.root) offer(form, is_free ? 0 : Vocabulary::kOwn);
  }
}

// Each tensor of indices is a group of its own, since programs have them built in.
Group* Bank::group_of(ElementType element, const Shape& shape, bool constant) {
  std::vector<const void*> sizes;
  for (const Term size : shape) sizes.push_back(size.node());
  Group*& group = by_kind_[{element, constant, std::move(sizes)}];
  if ((group == nullptr || is_integer(element)) && groups.size() < kMostGroups) {
    group = &groups.emplace_back(Kind{element, shape, constant, model.count(shape)},
                                 groups.size() + 1, sample.values.sizes(shape));
  }
  return group;
}

Group* Bank::group_of(Instance& instance) {
  if (instance.group == nullptr)
    instance.group =
        group_of(instance.result->element, instance.result->shape, instance.is_constant());
  return instance.group;
}

void Bank::offer(Form form, int level) {
  constexpr double kClearlyCheaper = 0.9;
  Group& group = *form.group;
  if (form.op != nullptr && !group.kind.constant && !form.op->is("Expand") && is_flat(form.data))
    return;
  const auto [entry, is_new] = group.known.try_emplace(fingerprint(form.data), form.cost);
  if (!is_new && form.cost >= kClearlyCheaper * entry->second) return;
  entry->second = form.cost;
  group.first_level = std::min(group.first_level, level);
  const Form& stored = forms.emplace_back(std::move(form));
  group.by_level.at(level).push_back({stored.cost, stored.data.data(), &stored});
  stored_elements_ += kElementsPerForm + std::ssize(stored.data);
  if (stored_elements_ > kMostStoredElements) Budget::end_step();
}

void Bank::sort_level(int level) {
  for (Group& group : groups)
    std::ranges::stable_sort(group.by_level.at(level), {}, &Group::Entry::cost);
}

std::vector<Instance>& Bank::instances_over(std::span<Group* const> operands) {
  std::uint64_t key = 0;
  for (const Group* group : operands) key = key << kGroupBits | group->number;
  const auto [entry, is_new] = instances_.try_emplace(key);
  if (!is_new) return entry->second;
  std::vector<const Kind*> kinds;
  for (const Group* group : operands) kinds.push_back(&group->kind);
  for (const Offer& offered : vocabulary.over(kinds)) {
    if (offered.count <= largest)
      entry->second.push_back({offered, {operands.begin(), operands.end()}});
  }
  budget.note(Budget::kOffer * (1 + std::ssize(entry->second)));
  return entry->second;
}

bool Bank::define(Instance& instance) {
  if (instance.result || instance.is_invalid) return !instance.is_invalid;
  budget.spend(Budget::kMeaning);
  std::vector<tensor::TensorType> types;
  for (const Group* group : instance.operands)
    types.push_back({group->kind.element, group->kind.shape});
  tensor::Meaning defined = meaning_of(pattern.settled(*instance.offer.op), types);
  // Sizes that are equal by chance make no rule.
  const auto holds = [&](const tensor::Condition& condition) {
    const bool is_plain = condition.holds.kind() != tensor::TermKind::equal ||
                          std::ranges::contains(pattern.conditions, condition.holds);
    return is_plain && model.holds(condition.holds) && sample.values.holds(condition.holds);
  };
  const auto is_chance = [](Term size) { return size.kind() == tensor::TermKind::broadcast; };
  instance.offer.count = model.count(defined.result.shape);
  instance.is_invalid = !std::ranges::all_of(defined.conditions, holds) ||
                        std::ranges::any_of(defined.result.shape, is_chance) ||
                        instance.offer.count < 1 || instance.offer.count > largest;
  if (!instance.is_invalid) instance.result = std::move(defined.result);
  return !instance.is_invalid;
}

double Bank::price(const Op& op, std::vector<Cell> operands, ElementType element, Shape shape) {
  budget.note(Budget::kPrice);
  Cell node{.op = op, .element = element, .shape = std::move(shape)};
  for (Cell& operand : operands) {
    operand.op.reset();
    operand.operands.clear();
    node.operands.push_back(node.operands.size());
  }
  operands.push_back(std::move(node));
  return pricing.of(operands, std::array{operands.size() - 1});
}

double Bank::price(Instance& instance) {
  if (instance.price) return *instance.price;
  if (instance.is_constant()) return instance.price.emplace(0);
  std::vector<Cell> operands;
  for (const Group* group : instance.operands)
    operands.push_back({{}, {}, group->kind.element, group->kind.shape, group->kind.constant});
  return instance.price.emplace(price(*instance.offer.op, std::move(operands),
                                      instance.result->element, instance.result->shape));
}

bool Bank::compute(Instance& instance, std::span<const double* const> operands, Data& result,
                   std::optional<std::int64_t> only) {
  std::unique_ptr<Program>& program = only ? instance.probe : instance.whole;
  if (!program && !instance.is_invalid) {
    budget.spend(Budget::kMeaning);
    std::vector<Program::Operand> layouts;
    for (const Group* group : instance.operands) {
      const bool is_fixed = is_integer(group->kind.element);
      layouts.push_back(
          {group->small_sizes, is_fixed ? &group->by_level[0][0].form->data : nullptr});
    }
    auto compiled = budget.compiling([&](auto& steps) {
      return Program::compile(*instance.result, layouts, sample.values, only, steps);
    });
    instance.is_invalid = !compiled;
    if (compiled) program = std::make_unique<Program>(std::move(*compiled));
  }
  if (instance.is_invalid) return false;
  budget.spend(Budget::kForm + Budget::kInstruction * program->length());
  program->run(operands, result);
  return true;
}

std::optional<Form> Bank::apply(Instance& instance, std::span<const Form* const> operands) {
  if (!define(instance) || group_of(instance) == nullptr) return std::nullopt;
  Form form{.op = instance.offer.op,
            .operands = {operands.begin(), operands.end()},
            .group = instance.group};
  std::array<const double*, kMostOperands> elements{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    elements.at(i) = operands[i]->data.data();
    form.cost += i > 0 && operands[i] == operands[0] ? 0 : operands[i]->cost;
  }
  if (!compute(instance, std::span(elements).first(operands.size()), form.data) ||
      !is_finite(form.data)) {
    return std::nullopt;
  }
  budget.spend(Budget::kStore + Budget::kInstruction * std::ssize(form.data));
  form.cost += price(instance);
  return form;
}

}  // namespace onnxsat::discovery
