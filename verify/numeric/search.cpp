#include "verify/numeric/search.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "verify/numeric/assumed_sizes.h"

namespace onnxsat::verify {
namespace {

constexpr int kMostAttempts = 200;
constexpr double kMostElements = 1 << 28;
// Sizes of our own choosing make inputs no larger than this, or than a few times the typical ones.
constexpr double kModestElements = 1 << 21;
// Once so many have been drawn in vain for larger inputs, only modest ones are tried.
constexpr double kMostWastedElements = 1 << 25;
constexpr std::size_t kMostLoneSymbols = 8;
constexpr double kEnoughElements = 64;
constexpr int kMostRedraws = 16;

bool is_length(const Symbol& symbol) {
  return symbol.extent != Extent::batch && symbol.extent != Extent::channels;
}

void add_new(std::vector<Sizes>& list, const Sizes& sizes) {
  if (!std::ranges::contains(list, sizes)) list.push_back(sizes);
}

}  // namespace

TrialSearch::TrialSearch(const std::vector<Input>& inputs, Sizes typical, Attempt attempt,
                         tensor::Terms assumed)
    : inputs_(inputs),
      symbols_(symbols_in(inputs)),
      typical_(std::move(typical)),
      attempt_(std::move(attempt)),
      assumed_(std::move(assumed)) {}

bool TrialSearch::try_plan(Plan plan) {
  fit_sizes(assumed_, plan.sizes);
  const double typical = count_elements(inputs_, {.sizes = typical_});
  const double most = std::min(std::max(kModestElements, 4 * typical), kMostElements);
  const double elements = count_elements(inputs_, plan);
  if (elements > (wasted_ < kMostWastedElements ? most : kModestElements) ||
      ++attempts_ > kMostAttempts)
    return false;
  if (!attempt_(plan)) {
    wasted_ += elements > kModestElements ? elements : 0;
    return false;
  }
  plan.keeps_all_given = false;
  accepted_.push_back(std::move(plan));
  return true;
}

bool TrialSearch::try_sizes(Plan plan, std::span<const Sizes> candidates) {
  const bool has_given =
      std::ranges::any_of(inputs_, [](const Input& input) { return input.given.has_value(); });
  for (const bool keeps_given : {false, true}) {
    if (keeps_given && !has_given) break;
    plan.keeps_given = keeps_given;
    for (const Sizes& sizes : candidates) {
      plan.sizes = sizes;
      if (try_plan(plan)) return true;
    }
  }
  return false;
}

// Small sizes come first, as work may grow with the square of a length. The tiniest come late,
// since they may be accepted only because they broadcast.
std::vector<Sizes> TrialSearch::fallback_sizes() const {
  std::vector<Sizes> list;
  const auto add = [&](const auto& size_of) {
    Sizes sizes = typical_;
    for (const Symbol& symbol : symbols_) sizes[symbol.name] = size_of(symbol);
    Sizes summed = sizes;
    add_up_totals(symbols_, summed);
    add_new(list, summed);
    add_new(list, sizes);
  };
  const auto add_lengths = [&](std::int64_t length) {
    for (const bool as_batch : {false, true}) {
      add([&](const Symbol& symbol) -> std::int64_t {
        if (as_batch && symbol.may_be_batch) return 1;
        return is_length(symbol) ? length : typical_.at(symbol.name);
      });
    }
  };
  std::ranges::for_each(std::array{32, 64}, add_lengths);
  // Whatever its name, a length may be the sum of two others.
  for (const Symbol& sum :
       symbols_ | std::views::filter(is_length) | std::views::take(kMostLoneSymbols)) {
    add([&](const Symbol& symbol) -> std::int64_t {
      if (!is_length(symbol)) return typical_.at(symbol.name);
      return symbol.name == sum.name ? 64 : 32;
    });
  }
  std::ranges::for_each(std::array{256, 512, 640, 1024}, add_lengths);
  for (const std::int64_t size : {4, 1, 2, 3, 6, 8, 16}) add([&](const Symbol&) { return size; });
  add_lengths(16000);
  return list;
}

bool TrialSearch::try_given() {
  return try_plan({.sizes = typical_, .keeps_given = true, .keeps_all_given = true});
}

bool TrialSearch::find_first() {
  const auto any_input = [&](const auto& holds) { return std::ranges::any_of(inputs_, holds); };
  std::vector<Plan> plans;
  for (int choice = 0; choice < count_choices(inputs_); ++choice)
    plans.push_back({.choice = choice});
  if (any_input([](const Input& input) { return is_integer(input.type.element); })) {
    plans.insert(plans.end(), {{.integers = Integers::ones}, {.integers = Integers::zeros}});
  }
  plans.push_back({.floats = Floats::positive});
  if (any_input([](const Input& input) { return !input.type.shape; })) {
    plans.insert(plans.end(), {{.rank = 4}, {.rank = 3}, {.rank = 1}, {.rank = 0}});
  }
  for (Plan plan : plans) {
    plan.sizes = typical_;
    plan.keeps_given = true;
    if (try_plan(plan)) return true;
  }
  std::vector<Sizes> sizes = fallback_sizes();
  add_new(sizes, typical_);
  return std::ranges::any_of(plans, [&](const Plan& plan) { return try_sizes(plan, sizes); });
}

// Sizes that differ from each other come first, since equal ones hide a mix-up of axes.
std::vector<Sizes> TrialSearch::other_lengths(const Sizes& from) const {
  std::vector<Sizes> list;
  const auto add = [&](const auto& length_of) {
    Sizes sizes = from;
    std::int64_t position = 0;
    for (const Symbol& symbol : symbols_) {
      if (is_length(symbol)) sizes[symbol.name] = length_of(from.at(symbol.name), position++ % 4);
    }
    add_up_totals(symbols_, sizes);
    if (sizes != from) add_new(list, sizes);
  };
  using Size = std::int64_t;
  const bool has_image = std::ranges::contains(symbols_, Extent::image_side, &Symbol::extent);
  add([&](Size, Size position) { return (has_image ? 37 : 7) + 4 * position; });
  add([](Size, Size position) { return 64 + 32 * position; });
  add([](Size, Size) -> Size { return 12; });
  add([](Size size, Size) { return (size + 1) / 2; });
  add([](Size size, Size) { return size + std::max<Size>(size / 8, 1); });
  add([](Size size, Size) { return 2 * size; });
  return list;
}

void TrialSearch::vary_sizes() {
  const Plan first = accepted_.front();
  Plan plan = first;
  plan.floats = Floats::positive;
  Sizes batched = first.sizes;
  for (const Symbol& symbol : symbols_) {
    if (symbol.extent == Extent::batch) batched[symbol.name] = batched[symbol.name] == 3 ? 2 : 3;
  }
  std::vector<Sizes> candidates = other_lengths(batched);
  add_new(candidates, batched);
  for (const Sizes& sizes : other_lengths(first.sizes)) add_new(candidates, sizes);
  add_new(candidates, first.sizes);
  try_sizes(plan, candidates);

  // A size of 1 broadcasts and squeezes as no other does.
  Sizes ones = first.sizes;
  for (const Symbol& symbol : symbols_) {
    if (symbol.extent != Extent::channels) ones[symbol.name] = 1;
  }
  add_up_totals(symbols_, ones);
  if (ones != first.sizes) try_sizes(first, {&ones, 1});

  std::vector<Symbol> remaining = unvaried();
  remaining.resize(std::min(remaining.size(), kMostLoneSymbols));
  for (const Symbol& symbol : remaining) {
    const Plan base = cheapest();
    const std::int64_t size = base.sizes.at(symbol.name);
    std::vector<Sizes> alone(2, base.sizes);
    alone[0][symbol.name] = size + 1;
    alone[1][symbol.name] = size + std::max<std::int64_t>(size, 2);
    try_sizes(base, alone);
  }
}

Plan TrialSearch::cheapest() const {
  Plan plan = std::ranges::min(accepted_, {}, [&](const Plan& entry) {
    const bool is_tight = std::ranges::any_of(symbols_, [&](const Symbol& symbol) {
      return is_length(symbol) && entry.sizes.at(symbol.name) < 3;
    });
    return std::pair(is_tight, count_elements(inputs_, {.sizes = entry.sizes}));
  });
  plan.floats = accepted_.front().floats;
  plan.choice = accepted_.front().choice;
  plan.integers = accepted_.front().integers;
  plan.padding = Padding::none;
  plan.overrides_defaults = false;
  return plan;
}

void TrialSearch::find_others() {
  if (inputs_.empty()) return;
  vary_sizes();
  const Plan base = cheapest();
  const auto try_changed = [&](const auto& change) {
    Plan plan = base;
    change(plan);
    return try_sizes(plan, {&base.sizes, 1});
  };
  // A handful of numbers may all have one sign, so small inputs are drawn again.
  const double elements = count_elements(inputs_, base);
  for (int draws = 1; draws <= kMostRedraws && draws * elements < kEnoughElements; ++draws) {
    if (!try_changed([](Plan&) {})) break;
  }
  if (has_padding(inputs_)) {
    for (const Padding padding : {Padding::right, Padding::left, Padding::all}) {
      try_changed([&](Plan& plan) { plan.padding = padding; });
    }
  }
  if (std::ranges::any_of(inputs_,
                          [](const Input& input) { return is_integer(input.type.element); })) {
    try_changed([](Plan& plan) { plan.integers = Integers::any_sign; });
  }
  if (std::ranges::any_of(inputs_, [](const Input& input) { return input.fallback.has_value(); })) {
    for (const Integers integers : {base.integers, Integers::zeros}) {
      if (try_changed([&](Plan& plan) {
            plan.overrides_defaults = true;
            plan.integers = integers;
          }))
        break;
    }
  }
  std::vector<Sizes> candidates{base.sizes};
  for (const Sizes& sizes : fallback_sizes()) add_new(candidates, sizes);
  const bool was_given =
      std::ranges::any_of(inputs_, [](const Input& input) { return input.given.has_value(); });
  for (int choice = 0; choice < count_choices(inputs_) && count_choices(inputs_) > 1; ++choice) {
    Plan plan = base;
    plan.choice = choice;
    if (choice != base.choice || was_given) try_sizes(plan, candidates);
  }
}

void TrialSearch::find_hard() {
  if (!takes_hard_data(inputs_)) return;
  Plan plan = cheapest();
  const Sizes sizes = plan.sizes;
  for (const Floats floats : {Floats::large, Floats::shifted, Floats::tiny, Floats::flat_rows,
                              Floats::flat_columns, Floats::zeros}) {
    plan.floats = floats;
    try_sizes(plan, {&sizes, 1});
  }
}

void TrialSearch::find_unusual(const std::function<bool()>& wanted) {
  if (inputs_.empty()) return;
  Plan plan = cheapest();
  plan.keeps_given = false;
  const int first_choice = plan.choice;
  for (int round = 0; round < 6 && wanted(); ++round) {
    plan.floats = round % 2 == 0 ? Floats::negative : Floats::large;
    plan.choice = round < 2 ? first_choice : round;
    try_plan(plan);
  }
}

std::vector<Symbol> TrialSearch::unvaried() const {
  std::vector<Symbol> found = symbols_;
  std::erase_if(found, [&](const Symbol& symbol) {
    return std::ranges::any_of(accepted_, [&](const Plan& plan) {
      return plan.sizes.at(symbol.name) != accepted_.front().sizes.at(symbol.name);
    });
  });
  return found;
}

}  // namespace onnxsat::verify
