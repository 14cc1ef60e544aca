// Forms are built bottom-up from the pattern's leaves, in order of weight, and computed on one
// small sample. Of forms with the same fingerprint only the cheapest is built on, and none is kept
// that costs as much as the left side. That fills the bank.
//
// The last operator needs no bank: one element of its result tells whether it can be a goal. So far
// more forms are tried than stored.

#include "discovery/enumeration.h"

#include <algorithm>

#include "discovery/moves.h"

namespace onnxsat::discovery {
namespace {

class Enumeration {
 public:
  Enumeration(Bank& bank, Goals& goals) : bank_(bank), goals_(goals), budget_(bank.budget) {}

  // From the level at which it last ended.
  void fill_bank(std::int64_t limit, bool only_constants) {
    stage_ = only_constants ? Stage::constants : Stage::all;
    budget_.run_until(limit, [&] {
      for (; level_ < kLevels; ++level_) {
        combine();
        bank_.sort_level(level_);
      }
    });
    bank_.sort_level(std::min(level_, kLevels - 1));
  }

  void seek_goals() {
    for (const Form& form : bank_.forms) goals_.compare(form);
    stage_ = Stage::last;
    for (level_ = Vocabulary::kOwn; level_ < kLevels; ++level_) combine();
  }

  std::int64_t forms_tried = 0;

 private:
  enum class Stage : std::uint8_t { all, constants, last };
  using Groups = std::vector<Group*>;

  // Tries every operator on every tuple of forms, where their weights add up to the level.
  void combine() {
    Groups all;
    for (Group& group : bank_.groups) {
      if (group.first_level < kLevels && (group.kind.constant || stage_ != Stage::constants))
        all.push_back(&group);
    }
    std::ranges::stable_sort(all, {}, &Group::first_level);
    Groups chosen;
    choose_groups({all}, chosen, 0);
    for (const Cell& cell : bank_.pattern.cells) {
      if (cell.operands.size() <= 2) continue;
      std::vector<Groups> slots(cell.operands.size());
      for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        std::ranges::copy_if(all, std::back_inserter(slots[slot]), [&](const Group* group) {
          budget_.spend(Budget::kOffer);
          return bank_.vocabulary.suits(cell, slot, group->kind);
        });
      }
      choose_groups(slots, chosen, 0);
    }
    choose_groups({all, all}, chosen, 0);
  }

  void choose_groups(const std::vector<Groups>& slots, Groups& chosen, int least_weight) {
    if (chosen.size() == slots.size()) {
      budget_.spend(Budget::kTuple);
      for (Instance& instance : bank_.instances_over(chosen)) try_instance(instance, least_weight);
      return;
    }
    for (Group* group : slots[chosen.size()]) {
      if (least_weight + group->first_level + Vocabulary::kOwn > level_) break;
      chosen.push_back(group);
      choose_groups(slots, chosen, least_weight + group->first_level);
      chosen.pop_back();
    }
  }

  static bool is_commutative(const Instance& instance) {
    return instance.operands.size() == 2 && instance.offer.op->definition->commutative;
  }

  bool may_be_last(Instance& instance) {
    const Offer& offer = instance.offer;
    return (offer.count == 0 || offer.count == goals_.count()) && !instance.is_constant() &&
           !offer.op->is("Reshape") && bank_.define(instance) && offer.count == goals_.count() &&
           goals_.may_fit(instance.result->shape);
  }

  void try_instance(Instance& instance, int least_weight) {
    const bool is_last = stage_ == Stage::last;
    // A rare operator is no dearer to try last than a plain one.
    const int weight = instance.offer.weight;
    const int left = level_ - (is_last ? std::min(weight, Vocabulary::kPlain) : weight);
    if (left < least_weight || instance.is_invalid) return;
    if (is_commutative(instance) && instance.operands[0]->number > instance.operands[1]->number)
      return;
    if (is_last ? !may_be_last(instance) : !bank_.define(instance)) return;
    choose_operands(instance, 0, left,
                    is_last ? instance.price.value_or(0) : bank_.price(instance));
  }

  void choose_operands(Instance& instance, std::size_t slot, int left, double cost) {
    const Groups& groups = instance.operands;
    const bool is_final = slot + 1 == groups.size();
    const bool is_symmetric = slot == 1 && groups[0] == groups[1] && is_commutative(instance);
    for (int level = is_final ? left : 0; level <= left; ++level) {
      if (is_symmetric && level > first_level_) return;
      for (const auto& [own_cost, elements, form] : groups[slot]->by_level.at(level)) {
        budget_.spend(Budget::kForm);
        const bool is_repeated = slot > 0 && operands_[0] == form;
        const double total = cost + (is_repeated ? 0 : own_cost);
        if (total >= goals_.bound()) break;
        operands_.at(slot) = form;
        elements_.at(slot) = elements;
        if (slot == 0) first_level_ = level;
        if (is_final) {
          try_form(instance);
        } else {
          choose_operands(instance, slot + 1, left - level, total);
        }
        if (instance.is_invalid) return;
        if (is_symmetric && is_repeated) break;
      }
    }
  }

  void try_form(Instance& instance) {
    ++forms_tried;
    const std::size_t count = instance.operands.size();
    const bool is_last = stage_ == Stage::last;
    if (is_last &&
        !(bank_.compute(instance, std::span(elements_).first(count), probed_, goals_.probe()) &&
          goals_.has_at_probe(probed_[0]))) {
      return;
    }
    auto form = bank_.apply(instance, std::span(operands_).first(count));
    if (form && is_last) goals_.compare(*form);
    if (form && !is_last) bank_.offer(std::move(*form), level_);
  }

  Bank& bank_;
  Goals& goals_;
  Budget& budget_;
  Stage stage_ = Stage::all;
  int level_ = Vocabulary::kOwn;
  // Of the form at hand: its operands, their data, and the level of the first.
  std::array<const Form*, kMostOperands> operands_{};
  std::array<const double*, kMostOperands> elements_{};
  int first_level_ = 0;
  Data probed_;
};

}  // namespace

Enumerated enumerate(const Pattern& pattern, const EnumerationOptions& options) {
  Budget budget(options.should_stop);
  auto sample = budget.compiling(
      [&](auto& steps) { return draw_sample(pattern, Spread::mixed, options.seed, steps); });
  if (!sample) return {.work = budget.spent()};
  Bank bank(pattern, std::move(*sample), options.context, budget);
  Goals goals(bank, options.dialect, options.seed);
  Enumeration enumeration(bank, goals);
  const auto share = [&](int percent) { return budget.spent() + options.work / 100 * percent; };

  budget.run_until(share(30), [&] { try_moves(bank, goals); });
  // What folds is free, so long forms over weights are worth more than others.
  const bool has_weights = std::ranges::count(pattern.cells, true, &Cell::constant) > 1;
  enumeration.fill_bank(share(has_weights ? 25 : 45), false);
  if (has_weights) enumeration.fill_bank(share(30), true);
  budget.run_until(share(10), [&] { goals.add_indirect(); });
  budget.run_until(share(40), [&] { enumeration.seek_goals(); });
  return {goals.rewrites(), enumeration.forms_tried, budget.spent()};
}

}  // namespace onnxsat::discovery
