// Forms are built bottom-up from the pattern's leaves, in order of weight, and computed on one
// small sample. Of forms with the same fingerprint only the cheapest is built on, and none is kept
// that costs as much as the left side. That fills a bank.
//
// The last operator needs no bank: one element of its result tells whether it can be the goal. So
// far more forms are tried than stored. The goals are the root, and whatever gives the root in one
// more step, such as root - b for a light form b, which reaches another operator deeper.

#include "discovery/enumeration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <ranges>
#include <unordered_set>

#include "discovery/pricing.h"
#include "discovery/sample.h"
#include "discovery/vocabulary.h"

namespace onnxsat::discovery {
namespace {

constexpr int kLevels = 24;
constexpr std::size_t kMostOperands = 5;
constexpr int kKindBits = 12;
constexpr std::size_t kMostKinds = (1 << kKindBits) - 1;
constexpr std::size_t kMostGoals = 200;
constexpr std::int64_t kMostStoredElements = 12'000'000;
// A form must save this share of the left side's cost.
constexpr double kLeastShareSaved = 0.01;
// What one more operator must save, as a share of that.
constexpr double kPenaltyOfLength = 0.5;

// What each step counts as.
constexpr std::int64_t kInstructionWork = 4;
constexpr std::int64_t kFormWork = 20;
constexpr std::int64_t kStoreWork = 700;
constexpr std::int64_t kTupleWork = 50;
constexpr std::int64_t kOfferWork = 400;
constexpr std::int64_t kMeaningWork = 8'000;
constexpr std::int64_t kCompileStepWork = 35;
constexpr std::int64_t kPriceWork = 30'000;

struct OutOfWork {};

// An operator on certain kinds of operands. Each part is worked out when it is first needed.
struct Instance {
  Offer offer;
  bool is_invalid = false;
  std::optional<tensor::SymbolicTensor> result;
  std::unique_ptr<Program> whole, probe;
  std::optional<double> price;
};

struct Group;

struct Form {
  // Null for a cell of the pattern, and for a scalar.
  const Op* op = nullptr;
  std::vector<const Form*> operands;
  std::optional<std::size_t> cell;
  std::optional<Term> scalar;
  const Group* group = nullptr;
  double cost = 0;
  Data data;
};

// What the inner loop needs of a form, side by side in memory.
struct Entry {
  double cost;
  const double* elements;
  const Form* form;
};

// The forms of one kind.
struct Group {
  Kind kind;
  std::uint64_t number = 0;
  std::vector<std::int64_t> small_sizes;
  int first_level = 0;
  // The cheapest first, once the level is complete.
  std::array<std::vector<Entry>, kLevels> by_level;
  // The least cost of each fingerprint.
  std::unordered_map<std::uint64_t, double> known;
};

// Data from which `last` makes the root, with `other` as its other operand if it has two.
struct Goal {
  Data data;
  Shape shape;
  std::optional<Op> last;
  const Form* other = nullptr;
  bool is_other_first = false;
  // Of `last` and `other`, once it is needed.
  std::optional<double> cost;
};

class Enumeration {
 public:
  Enumeration(const Pattern& pattern, const EnumerationOptions& options)
      : pattern_(pattern),
        options_(options),
        model_(pattern.model_values()),
        pricing_(pattern, options.context),
        vocabulary_(pattern) {}

  Enumerated run() {
    if (auto sample = compiling([&](auto& steps) {
          return draw_sample(pattern_, Spread::mixed, options_.seed, steps);
        })) {
      sample_ = std::move(*sample);
      plant();
      // What folds is free, so long forms over weights are worth more than others.
      const bool has_weights = std::ranges::count(pattern_.cells, true, &Cell::constant) > 1;
      fill_bank(options_.work / (has_weights ? 4 : 2));
      only_constants_ = true;
      if (has_weights) fill_bank(options_.work * 3 / 5);
      only_constants_ = false;
      within(options_.work, [&] { seek_goals(); });
    }
    std::ranges::reverse(result_.rewrites);
    return std::move(result_);
  }

 private:
  using Groups = std::span<Group* const>;

  void within(std::int64_t work, const std::function<void()>& step) {
    limit_ = work;
    next_check_ = 0;
    try {
      step();
    } catch (const OutOfWork&) {
      return;
    }
  }

  // From the level at hand on.
  void fill_bank(std::int64_t work) {
    within(work, [&] {
      for (; level_ < kLevels; ++level_) {
        combine();
        sort_level(level_);
      }
    });
    sort_level(std::min(level_, kLevels - 1));
  }

  void spend(std::int64_t work) {
    constexpr std::int64_t kBetweenChecks = 1'000'000;
    result_.work += work;
    if (result_.work < next_check_) return;
    if (result_.work > limit_ || (options_.should_stop && options_.should_stop()))
      throw OutOfWork();
    next_check_ = result_.work + kBetweenChecks;
  }

  template <typename Step>
  std::invoke_result_t<Step, std::int64_t&> compiling(const Step& step) {
    std::int64_t steps = 0;
    auto result = step(steps);
    result_.work += steps * kCompileStepWork;
    return result;
  }

  // Each tensor of indices is a kind of its own, since programs have them built in.
  Group* group_of(ElementType element, const Shape& shape, bool constant) {
    std::vector<const void*> sizes;
    for (const Term size : shape) sizes.push_back(size.node());
    Group*& group = group_by_kind_[{element, constant, std::move(sizes)}];
    if ((group == nullptr || is_integer(element)) && groups_.size() < kMostKinds) {
      group = &groups_.emplace_back(Kind{element, shape, constant, model_.count(shape)},
                                    groups_.size() + 1, sample_.values.sizes(shape), level_);
    }
    return group;
  }

  void store(Form form, Group& group) {
    stored_ += std::ssize(form.data);
    form.group = &group;
    group.first_level = std::min(group.first_level, level_);
    const Form& stored = forms_.emplace_back(std::move(form));
    group.by_level.at(level_).push_back({stored.cost, stored.data.data(), &stored});
  }

  void sort_level(int level) {
    for (Group& group : groups_)
      std::ranges::stable_sort(group.by_level.at(level), {}, &Entry::cost);
  }

  // Whether it is the first with that data, or clearly the cheapest.
  static bool is_news(Group& group, const Data& data, double cost) {
    const auto [entry, is_new] = group.known.try_emplace(fingerprint(data), cost);
    if (!is_new && cost >= 0.9 * entry->second) return false;
    entry->second = cost;
    return true;
  }

  double price_of(const Op& op, std::span<const Cell> operands, ElementType element, Shape shape) {
    result_.work += kPriceWork;
    std::vector<Cell> cells;
    Cell node{.op = op, .element = element, .shape = std::move(shape)};
    for (const Cell& operand : operands) {
      node.operands.push_back(cells.size());
      cells.push_back({{}, {}, operand.element, operand.shape, operand.constant, operand.value});
    }
    cells.push_back(std::move(node));
    return pricing_.of(cells, std::array{operands.size()});
  }

  // The pattern's own tensors and the scalars are the first forms.
  void plant() {
    std::vector<double> prices(pattern_.cells.size());
    for (std::size_t i = 0; i < pattern_.cells.size(); ++i) {
      const Cell& cell = pattern_.cells[i];
      largest_ = std::max(largest_, model_.count(cell.shape));
      if (cell.needed) kept_.push_back(i);
      std::vector<Cell> operands;
      for (const std::size_t operand : cell.operands) operands.push_back(pattern_.cells[operand]);
      if (cell.op && !cell.needed)
        prices[i] = price_of(*cell.op, operands, cell.element, cell.shape);
      Form form{.cell = i, .data = sample_.data[i]};
      for (const auto [price, is_behind] :
           std::views::zip(prices, cells_behind(pattern_.cells, std::array{i}))) {
        form.cost += is_behind ? price : 0;
      }
      if (i == pattern_.root) {
        margin_ = kLeastShareSaved * form.cost;
        bound_ = form.cost - margin_;
        continue;
      }
      level_ = cell.op && !cell.needed ? Vocabulary::kOwn : 0;
      Group& group = *group_of(cell.element, pattern_.settled(cell.shape), cell.constant);
      if (is_news(group, form.data, form.cost)) store(std::move(form), group);
    }
    level_ = Vocabulary::kOwn;
    Group& scalars = *group_of(root().element, {}, true);
    for (const Term scalar : vocabulary_.scalars()) {
      Form form{.scalar = scalar, .data = {tensor::to_double(sample_.values(scalar).value())}};
      if (is_news(scalars, form.data, 0)) store(std::move(form), scalars);
    }
    own_cost_ = cost_with(pattern_, pattern_.root);
  }

  [[nodiscard]] const Cell& root() const { return pattern_.cells[pattern_.root]; }

  // As a whole, with what the target fuses.
  double cost_with(const Pattern& pattern, std::size_t result) {
    result_.work += 2 * kPriceWork;
    std::vector<std::size_t> results = kept_;
    results.push_back(result);
    return pricing_.of(pattern.cells, results);
  }

  bool define(Instance& instance, Groups groups) {
    if (instance.result || instance.is_invalid) return !instance.is_invalid;
    spend(kMeaningWork);
    std::vector<tensor::TensorType> types;
    for (const Group* group : groups) types.push_back({group->kind.element, group->kind.shape});
    tensor::Meaning defined = meaning_of(pattern_.settled(*instance.offer.op), types);
    // Sizes that are equal by chance make no rule.
    const auto holds = [&](const tensor::Condition& condition) {
      const bool is_plain = condition.holds.kind() != tensor::TermKind::equal ||
                            std::ranges::contains(pattern_.conditions, condition.holds);
      return is_plain && model_.holds(condition.holds) && sample_.values.holds(condition.holds);
    };
    const auto is_chance = [](Term size) { return size.kind() == tensor::TermKind::broadcast; };
    instance.is_invalid = !std::ranges::all_of(defined.conditions, holds) ||
                          std::ranges::any_of(defined.result.shape, is_chance);
    if (instance.is_invalid) return false;
    instance.offer.count = model_.count(defined.result.shape);
    instance.result = std::move(defined.result);
    return true;
  }

  Program* program(Instance& instance, Groups groups, bool is_probe) {
    std::unique_ptr<Program>& slot = is_probe ? instance.probe : instance.whole;
    if (slot || instance.is_invalid) return slot.get();
    spend(kMeaningWork);
    std::vector<Program::Operand> operands;
    for (const Group* group : groups) {
      const bool is_fixed = is_integer(group->kind.element);
      operands.push_back(
          {group->small_sizes, is_fixed ? &group->by_level[0][0].form->data : nullptr});
    }
    auto compiled = compiling([&](auto& steps) {
      return Program::compile(*instance.result, operands, sample_.values,
                              is_probe ? std::optional(probe_) : std::nullopt, steps);
    });
    instance.is_invalid = !compiled;
    if (compiled) slot = std::make_unique<Program>(std::move(*compiled));
    return slot.get();
  }

  // The optimizer stores no constant that only repeats another.
  static bool is_constant(const Instance& instance, Groups groups) {
    return !instance.offer.op->is("Expand") &&
           std::ranges::all_of(groups, [](const Group* group) { return group->kind.constant; });
  }

  double price(Instance& instance, Groups groups) {
    if (instance.price) return *instance.price;
    std::vector<Cell> operands;
    for (const Group* group : groups)
      operands.push_back({{}, {}, group->kind.element, group->kind.shape, group->kind.constant});
    const tensor::SymbolicTensor& result = *instance.result;
    instance.price = is_constant(instance, groups)
                         ? 0
                         : price_of(*instance.offer.op, operands, result.element, result.shape);
    return *instance.price;
  }

  std::vector<Instance>& instances_over(Groups groups) {
    std::uint64_t key = 0;
    for (const Group* group : groups) key = key << kKindBits | group->number;
    const auto [entry, is_new] = instances_.try_emplace(key);
    if (!is_new) return entry->second;
    std::vector<const Kind*> kinds;
    for (const Group* group : groups) kinds.push_back(&group->kind);
    for (const Offer& offer : vocabulary_.over(kinds)) {
      const bool is_mirrored = offer.op->definition->commutative && groups.size() == 2 &&
                               groups[0]->number > groups[1]->number;
      if (!is_mirrored && offer.count <= largest_) entry->second.push_back({offer});
    }
    result_.work += kOfferWork * (1 + std::ssize(entry->second));
    return entry->second;
  }

  // Tries every operator on every tuple of forms, where their weights add up to the level.
  void combine() {
    std::vector<Group*> all;
    for (Group& group : groups_) {
      if (!group.known.empty() && (group.kind.constant || !only_constants_)) all.push_back(&group);
    }
    std::ranges::stable_sort(all, {}, &Group::first_level);
    std::vector<Group*> chosen;
    combine_groups({all}, chosen, 0);
    for (const Cell& cell : pattern_.cells) {
      if (cell.operands.size() <= 2) continue;
      std::vector<std::vector<Group*>> slots(cell.operands.size());
      for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        std::ranges::copy_if(all, std::back_inserter(slots[slot]), [&](const Group* group) {
          spend(kOfferWork);
          return vocabulary_.suits(cell, slot, group->kind);
        });
      }
      combine_groups(slots, chosen, 0);
    }
    combine_groups({all, all}, chosen, 0);
  }

  void combine_groups(const std::vector<std::vector<Group*>>& slots, std::vector<Group*>& chosen,
                      int least_weight) {
    if (chosen.size() == slots.size()) {
      spend(kTupleWork);
      for (Instance& instance : instances_over(chosen))
        combine_forms(instance, chosen, least_weight);
      return;
    }
    for (Group* group : slots[chosen.size()]) {
      if (least_weight + group->first_level + Vocabulary::kOwn > level_) break;
      chosen.push_back(group);
      combine_groups(slots, chosen, least_weight + group->first_level);
      chosen.pop_back();
    }
  }

  void combine_forms(Instance& instance, Groups groups, int least_weight) {
    const bool is_last = !goals_.empty();
    const Offer& offer = instance.offer;
    // A rare operator is no dearer to try last than a plain one.
    const int left = level_ - (is_last ? std::min(offer.weight, Vocabulary::kPlain) : offer.weight);
    const auto has_wanted_count = [&] {
      return is_last ? offer.count == goal_count_ : offer.count <= largest_;
    };
    if (left < least_weight || instance.is_invalid || (offer.count != 0 && !has_wanted_count()))
      return;
    if (is_last && (is_constant(instance, groups) || offer.op->is("Reshape"))) return;
    if (!define(instance, groups) || !has_wanted_count()) return;
    const double small_count = sample_.values.count(instance.result->shape);
    if (is_last && small_count != static_cast<double>(goals_[0].data.size())) return;
    const double cost = is_last ? instance.price.value_or(0) : price(instance, groups);
    if (cost < bound_) choose_operands(instance, groups, 0, left, cost);
  }

  void choose_operands(Instance& instance, Groups groups, std::size_t slot, int left, double cost) {
    const bool is_final = slot + 1 == groups.size();
    const bool is_symmetric =
        slot == 1 && groups[0] == groups[1] && instance.offer.op->definition->commutative;
    for (int level = is_final ? left : 0; level <= left; ++level) {
      if (is_symmetric && level > chosen_level_) return;
      for (const auto& [own_cost, elements, form] : groups[slot]->by_level.at(level)) {
        spend(kFormWork);
        const bool is_repeated = slot > 0 && operands_[0] == form;
        const double total = cost + (is_repeated ? 0 : own_cost);
        if (total >= bound_) break;
        operands_.at(slot) = form;
        elements_.at(slot) = elements;
        if (slot == 0) chosen_level_ = level;
        if (!is_final) {
          choose_operands(instance, groups, slot + 1, left - level, total);
        } else if (goals_.empty()) {
          grow(instance, groups, total);
        } else {
          test(instance, groups);
        }
        if (instance.is_invalid) return;
        if (is_symmetric && is_repeated) break;
      }
    }
  }

  bool compute(Instance& instance, Groups groups, bool is_probe) {
    Program* compiled = program(instance, groups, is_probe);
    if (compiled == nullptr) return false;
    spend(kFormWork + kInstructionWork * compiled->length());
    compiled->run(std::span(elements_).first(groups.size()), scratch_);
    return true;
  }

  [[nodiscard]] Form chosen_form(const Instance& instance, Groups groups, double cost) const {
    return {.op = instance.offer.op,
            .operands = {operands_.begin(), operands_.begin() + std::ssize(groups)},
            .cost = cost,
            .data = scratch_};
  }

  void grow(Instance& instance, Groups groups, double cost) {
    ++result_.forms_tried;
    if (!compute(instance, groups, false) || !is_finite(scratch_)) return;
    spend(kStoreWork + kInstructionWork * std::ssize(scratch_));
    // Such as x / x, which is a roundabout way to a constant.
    const auto differs = [&](double element) { return std::abs(element - scratch_[0]) > 1e-9; };
    if (scratch_.size() > 1 && std::ranges::none_of(scratch_, differs) &&
        !is_constant(instance, groups) && !instance.offer.op->is("Expand")) {
      return;
    }
    Group* group =
        group_of(instance.result->element, instance.result->shape, is_constant(instance, groups));
    if (group != nullptr && is_news(*group, scratch_, cost))
      store(chosen_form(instance, groups, cost), *group);
    if (stored_ > kMostStoredElements) throw OutOfWork();
  }

  // The goals that have this at the probe's position.
  [[nodiscard]] auto goals_near(double element) const {
    const auto first =
        std::ranges::lower_bound(probes_, std::pair(element - probe_tolerance_, 0UZ));
    auto last = first;
    while (last != probes_.end() && last->first <= element + probe_tolerance_) ++last;
    return std::ranges::subrange(first, last) | std::views::values;
  }

  void test(Instance& instance, Groups groups) {
    ++result_.forms_tried;
    if (!compute(instance, groups, true)) return;
    const auto near = goals_near(scratch_[0]);
    if (near.empty() || !compute(instance, groups, false)) return;
    for (const std::size_t goal : near) {
      if (!is_close(goals_[goal].data, scratch_)) continue;
      Form form = chosen_form(instance, groups, price(instance, groups));
      for (const Form* operand : form.operands)
        form.cost += operand == operands_[0] ? 0 : operand->cost;
      form.cost += operands_[0]->cost;
      form.group = group_of(instance.result->element, instance.result->shape, false);
      if (form.group != nullptr) consider(form, goals_[goal]);
    }
  }

  void add_goal(Goal goal) {
    if (!is_finite(goal.data) || !goal_prints_.insert(fingerprint(goal.data)).second) return;
    probes_.emplace_back(goal.data[probe_], goals_.size());
    goals_.push_back(std::move(goal));
  }

  // Applies an operator to the root, and to `other` if there is one.
  std::optional<Goal> undone(const Op& op, const Form* other, bool is_other_first) {
    Group* own = group_of(root().element, goals_[0].shape, false);
    std::vector<Group*> groups = {own};
    if (other != nullptr) groups.push_back(&groups_[other->group->number - 1]);
    elements_ = {goals_[0].data.data(), other != nullptr ? other->data.data() : nullptr};
    if (is_other_first) {
      std::ranges::reverse(groups);
      std::swap(elements_[0], elements_[1]);
    }
    Instance instance{{&op}};
    if (own == nullptr || !define(instance, groups) || !compute(instance, groups, false))
      return std::nullopt;
    return Goal{scratch_, instance.result->shape, std::nullopt, other, is_other_first};
  }

  void add_goals_beside(const Form& other) {
    struct Inverse {
      const char *undo, *redo;
      bool is_other_first;
    };
    constexpr std::array<Inverse, 6> kInverses = {{{"Sub", "Add", false},
                                                   {"Div", "Mul", false},
                                                   {"Add", "Sub", false},
                                                   {"Mul", "Div", false},
                                                   {"Sub", "Sub", true},
                                                   {"Div", "Div", true}}};
    for (const auto& [undo, redo, is_other_first] : kInverses) {
      auto goal = undone(tensor::make_op(undo, {}, 0), &other, is_other_first);
      if (!goal) continue;
      goal->last = tensor::make_op(redo, {}, 0);
      add_goal(std::move(*goal));
    }
  }

  void add_goals() {
    const Data& data = sample_.data[pattern_.root];
    const Shape shape = pattern_.settled(root().shape);
    goal_count_ = model_.count(shape);
    probe_ =
        std::ranges::max_element(data, {}, [](double x) { return std::abs(x); }) - data.begin();
    probe_tolerance_ = tolerance_for(data);
    add_goal({data, shape});
    for (const Terms& order : vocabulary_.permutations(shape.size())) {
      auto goal = undone(tensor::make_op("Transpose", {{"perm", order}}, 0), nullptr, false);
      if (!goal) continue;
      Terms back(order.size());
      for (std::size_t i = 0; i < order.size(); ++i)
        back[order[i].as_integer().value()] = static_cast<int>(i);
      goal->last = tensor::make_op("Transpose", {{"perm", back}}, 0);
      add_goal(std::move(*goal));
    }
    const std::int64_t enough = result_.work + options_.work / 10;
    for (const Form& form : forms_) {
      if (goals_.size() >= kMostGoals || result_.work > enough) break;
      const Kind& kind = form.group->kind;
      if (is_float(kind.element) && broadcast_plainly(kind.shape, shape) == shape)
        add_goals_beside(form);
    }
    std::ranges::sort(probes_);
  }

  void seek_goals() {
    add_goals();
    const auto seek_in_bank = [&](int level) {
      for (std::size_t i = 0, end = groups_.size(); i < end; ++i) {
        const Group& group = groups_[i];
        if (group.kind.count != goal_count_ || group.kind.element != root().element) continue;
        for (const Form* form : group.by_level.at(level) | std::views::transform(&Entry::form)) {
          if (form->data.size() != goals_[0].data.size()) break;
          for (const std::size_t goal : goals_near(form->data[probe_])) {
            if (is_close(goals_[goal].data, form->data)) consider(*form, goals_[goal]);
          }
        }
      }
    };
    for (int level = 0; level < kLevels; ++level) seek_in_bank(level);
    for (level_ = Vocabulary::kOwn; level_ < kLevels; ++level_) combine();
  }

  static std::size_t add_cell(Pattern& pattern, Cell cell) {
    pattern.cells.push_back(std::move(cell));
    return pattern.cells.size() - 1;
  }

  static std::size_t add_form(Pattern& pattern, const Form& form,
                              std::map<const Form*, std::size_t>& added) {
    if (form.cell) return *form.cell;
    if (const auto known = added.find(&form); known != added.end()) return known->second;
    const Kind& kind = form.group->kind;
    Cell cell{{}, {}, kind.element, kind.shape, kind.constant, form.scalar};
    if (form.op != nullptr) cell.op = *form.op;
    for (const Form* operand : form.operands)
      cell.operands.push_back(add_form(pattern, *operand, added));
    return added[&form] = add_cell(pattern, std::move(cell));
  }

  [[nodiscard]] Rewrite rewrite_of(const Form& form, const Goal& goal) const {
    Rewrite rewrite{pattern_, pattern_.cells.size()};
    Pattern& pattern = rewrite.pattern;
    std::map<const Form*, std::size_t> added;
    std::size_t& last = rewrite.result = add_form(pattern, form, added);
    const auto add_step = [&](Op op, std::vector<std::size_t> operands, const Shape& shape) {
      const bool constant =
          std::ranges::all_of(operands, [&](std::size_t i) { return pattern.cells[i].constant; });
      last =
          add_cell(pattern, {std::move(op), std::move(operands), root().element, shape, constant});
    };
    if (form.group->kind.shape != goal.shape)
      add_step(tensor::make_op("Reshape", {{"shape", goal.shape}}, 0), {last}, goal.shape);
    if (!goal.last) return rewrite;
    std::vector operands = {last};
    if (goal.other != nullptr) operands.push_back(add_form(pattern, *goal.other, added));
    if (goal.is_other_first) std::ranges::reverse(operands);
    add_step(*goal.last, operands, goals_[0].shape);
    return rewrite;
  }

  bool is_confirmed(const Rewrite& rewrite) {
    if (others_.empty()) {
      for (const Spread spread : {Spread::wide, Spread::negative, Spread::narrow}) {
        others_.push_back(compiling(
            [&](auto& steps) { return draw_sample(pattern_, spread, options_.seed, steps); }));
      }
    }
    return std::ranges::all_of(others_, [&](const std::optional<Sample>& sample) {
      spend(4 * kMeaningWork);
      return !sample || compiling([&](auto& steps) { return agrees_on(rewrite, *sample, steps); });
    });
  }

  static int length_of(const Form* form) {
    if (form == nullptr || form->cell) return 0;
    int length = 1;
    for (const Form* operand : form->operands) length += length_of(operand);
    return length;
  }

  double cost_of(Goal& goal) {
    if (!goal.last) return 0;
    if (goal.cost) return *goal.cost;
    std::vector<Cell> operands = {{{}, {}, root().element, goal.shape}};
    if (goal.other != nullptr) {
      const Kind& kind = goal.other->group->kind;
      operands.push_back({{}, {}, kind.element, kind.shape, kind.constant});
    }
    goal.cost = price_of(*goal.last, operands, root().element, goals_[0].shape) +
                (goal.other != nullptr ? goal.other->cost : 0);
    return *goal.cost;
  }

  [[nodiscard]] bool can_be_written(const Rewrite& rewrite) const {
    const std::vector<Cell>& cells = rewrite.pattern.cells;
    const auto number = [&](Term term) { return tensor::to_term(model_(term).value()); };
    return std::ranges::all_of(cells | std::views::drop(rewrite.first_new), [&](const Cell& cell) {
      if (!cell.op || cell.constant || lacks_bias(*cell.op, cell.operands.size())) return true;
      std::vector<tensor::TensorType> types;
      for (const std::size_t i : cell.operands)
        types.push_back({cells[i].element, tensor::to_shape(model_.sizes(cells[i].shape))});
      return frontend::can_express(map_terms(*cell.op, number), types, {}, options_.dialect);
    });
  }

  // Of two forms that cost about the same, the shorter is the better.
  void consider(const Form& form, Goal& goal) {
    const double unfused = form.cost + cost_of(goal);
    const double penalty = margin_ * kPenaltyOfLength *
                           (length_of(&form) + length_of(goal.other) + (goal.last ? 1 : 0));
    if (unfused >= bound_ || unfused + penalty >= best_unfused_ ||
        product(form.group->kind.shape) != product(goal.shape)) {
      return;
    }
    spend(kMeaningWork);
    Rewrite rewrite = rewrite_of(form, goal);
    if (!can_be_written(rewrite)) return;
    const double cost = cost_with(rewrite.pattern, rewrite.result);
    if (cost >= own_cost_ - margin_ || cost + penalty >= best_cost_ || !is_confirmed(rewrite))
      return;
    rewrite.saving = own_cost_ - cost;
    const double step = margin_ * kPenaltyOfLength / 2;
    best_cost_ = cost + penalty - step;
    best_unfused_ = std::max(unfused, cost) + penalty - step;
    bound_ = std::min(bound_, best_unfused_);
    result_.rewrites.push_back(std::move(rewrite));
  }

  const Pattern& pattern_;
  const EnumerationOptions& options_;
  Values model_;
  Pricing pricing_;
  Vocabulary vocabulary_;
  Sample sample_;
  std::vector<std::optional<Sample>> others_;
  Enumerated result_;
  std::int64_t limit_ = 0;
  std::int64_t next_check_ = 0;

  // The cells that the model needs anyway.
  std::vector<std::size_t> kept_;
  // No form has more elements than the left side's largest tensor.
  double largest_ = 1;
  // The root's cost as a whole, and the least saving that counts.
  double own_cost_ = 0, margin_ = 0;
  // No form is built whose single operators cost as much.
  double bound_ = 0;
  // What the next form must beat, with its penalty: as a whole, and by single operators.
  double best_cost_ = HUGE_VAL, best_unfused_ = HUGE_VAL;

  std::deque<Group> groups_;
  std::map<std::tuple<ElementType, bool, std::vector<const void*>>, Group*> group_by_kind_;
  std::deque<Form> forms_;
  std::int64_t stored_ = 0;
  std::unordered_map<std::uint64_t, std::vector<Instance>> instances_;

  // The root is the first. The bank grows for as long as there is none.
  std::vector<Goal> goals_;
  std::unordered_set<std::uint64_t> goal_prints_;
  double goal_count_ = 0;
  // The position that is compared first, and each goal's element there, ascending.
  std::int64_t probe_ = 0;
  double probe_tolerance_ = 0;
  std::vector<std::pair<double, std::size_t>> probes_;

  // The form at hand.
  bool only_constants_ = false;
  int level_ = 0;
  int chosen_level_ = 0;
  std::array<const Form*, kMostOperands> operands_{};
  std::array<const double*, kMostOperands> elements_{};
  Data scratch_;
};

}  // namespace

Enumerated enumerate(const Pattern& pattern, const EnumerationOptions& options) {
  return Enumeration(pattern, options).run();
}

}  // namespace onnxsat::discovery
