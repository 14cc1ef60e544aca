#include "discovery/sample.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <ranges>

namespace onnxsat::discovery {
namespace {

constexpr double kMostSampleElements = 6000;
constexpr int kMostRepairs = 60;
constexpr std::int64_t kLargestRaise = 40;

// Not a distribution of the standard library, whose numbers differ between implementations.
double between(std::mt19937_64& random, double least, double greatest) {
  return least + (greatest - least) * std::ldexp(static_cast<double>(random() >> 11), -53);
}

// Raises the one size that meets the condition soonest.
bool repair(const Pattern& pattern, Term condition, Values& values) {
  const Terms symbols = symbols_of(condition);
  for (std::int64_t raise = 1; raise <= kLargestRaise; ++raise) {
    for (const Term symbol : symbols) {
      if (pattern.unknown(symbol)->role != Unknown::Role::size) continue;
      const std::int64_t before = values.integer(symbol);
      values.set(symbol, before + raise);
      if (values.holds(condition)) return true;
      values.set(symbol, before);
    }
  }
  return false;
}

// Shapes are compared as symbols, so sizes need not all differ.
std::optional<Values> small_values(const Pattern& pattern, bool is_first, std::mt19937_64& random) {
  constexpr std::array<std::int64_t, 4> kFirst = {3, 2, 4, 3};
  constexpr std::array<std::int64_t, 5> kOther = {2, 5, 3, 4, 2};
  Values values = pattern.model_values();
  std::size_t count = 0;
  for (const Unknown& entry : pattern.unknowns) {
    if (entry.role == Unknown::Role::size) {
      const std::size_t turn = count++;
      values.set(entry.symbol, turn >= kOther.size() ? 2
                               : is_first            ? kFirst.at(turn % kFirst.size())
                                                     : kOther.at(turn));
    }
    // An epsilon would vanish in the fingerprint, and a mask's value would swamp it.
    const double number = entry.value.as_real().value_or(0);
    if (number != 0 && (std::abs(number) < 1e-3 || std::abs(number) > 1e3))
      values.set(entry.symbol, std::copysign(between(random, 0.3, 0.9), number));
  }
  for (int repairs = 0; repairs < kMostRepairs; ++repairs) {
    const auto broken = std::ranges::find_if_not(
        pattern.conditions, [&](Term condition) { return values.holds(condition); });
    if (broken == pattern.conditions.end()) return values;
    if (!repair(pattern, *broken, values)) break;
  }
  return std::nullopt;
}

double draw_element(Spread spread, std::mt19937_64& random) {
  const double sign = random() % 2 == 0 ? 1 : -1;
  switch (spread) {
    case Spread::mixed:
      return sign * (random() % 16 == 0 ? between(random, 3, 7) : between(random, 0.1, 1.8));
    case Spread::wide:
      return sign * between(random, 0.5, 9);
    case Spread::negative:
      return -between(random, 0.1, 2);
    case Spread::narrow:
      return between(random, 0.02, 0.9);
  }
  return 0;
}

Data draw_leaf(const Cell& leaf, const Values& values, Spread spread, std::mt19937_64& random) {
  Data data(static_cast<std::size_t>(values.count(leaf.shape)));
  for (double& element : data) {
    if (leaf.value) {
      element = tensor::to_double(values(*leaf.value).value());
    } else {
      element =
          is_float(leaf.element) ? draw_element(spread, random) : static_cast<double>(random() % 2);
    }
  }
  return data;
}

std::optional<Program> program_of(const Pattern& pattern, const Cell& cell, const Sample& sample,
                                  std::int64_t& steps) {
  std::vector<tensor::TensorType> types;
  std::vector<Program::Operand> operands;
  for (const std::size_t position : cell.operands) {
    const Cell& operand = pattern.cells[position];
    types.push_back({operand.element, pattern.settled(operand.shape)});
    operands.push_back({sample.values.sizes(operand.shape),
                        is_integer(operand.element) ? &sample.data[position] : nullptr});
  }
  const tensor::Meaning defined = meaning_of(pattern.settled(*cell.op), types);
  for (const tensor::Condition& condition : defined.conditions) {
    if (!sample.values.holds(condition.holds)) return std::nullopt;
  }
  return Program::compile(defined.result, operands, sample.values, std::nullopt, steps);
}

void run_cell(Program& program, const Pattern& pattern, std::size_t cell, Sample& sample) {
  std::vector<const double*> operands;
  for (const std::size_t operand : pattern.cells[cell].operands)
    operands.push_back(sample.data[operand].data());
  program.run(operands, sample.data[cell]);
}

// Gives as many leaves as it can both signs, which tell more forms apart than one does.
bool stay_in_domain(const Pattern& pattern, std::vector<std::optional<Program>>& programs,
                    Sample& sample) {
  const auto is_in_domain = [&] {
    for (std::size_t i = 0; i < programs.size(); ++i) {
      if (programs[i]) run_cell(*programs[i], pattern, i, sample);
    }
    return std::ranges::all_of(sample.data, is_finite);
  };
  if (is_in_domain()) return true;
  std::vector<Data> others = sample.data;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    if (programs[i] || pattern.cells[i].value) continue;
    for (double& element : sample.data[i]) element = std::abs(element);
  }
  if (!is_in_domain()) return false;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    if (programs[i]) continue;
    std::swap(sample.data[i], others[i]);
    if (!is_in_domain()) std::swap(sample.data[i], others[i]);
  }
  return is_in_domain();
}

}  // namespace

std::optional<Sample> draw_sample(const Pattern& pattern, Spread spread, std::uint64_t seed,
                                  std::int64_t& steps) {
  std::mt19937_64 random(seed * 4 + static_cast<std::uint64_t>(spread));
  auto values = small_values(pattern, spread == Spread::mixed, random);
  if (!values) return std::nullopt;
  Sample sample{std::move(*values), std::vector<Data>(pattern.cells.size())};
  std::vector<std::optional<Program>> programs(pattern.cells.size());
  for (std::size_t i = 0; i < pattern.cells.size(); ++i) {
    const Cell& cell = pattern.cells[i];
    const double count = sample.values.count(cell.shape);
    if (count < 1 || count > kMostSampleElements) return std::nullopt;
    if (!cell.op) {
      sample.data[i] = draw_leaf(cell, sample.values, spread, random);
      continue;
    }
    programs[i] = program_of(pattern, cell, sample, steps);
    if (!programs[i]) return std::nullopt;
    run_cell(*programs[i], pattern, i, sample);
  }
  if (spread == Spread::mixed && !stay_in_domain(pattern, programs, sample)) return std::nullopt;
  return sample;
}

bool agrees_on(const Rewrite& rewrite, Sample sample, std::int64_t& steps) {
  const Pattern& pattern = rewrite.pattern;
  std::mt19937_64 unused;
  sample.data.resize(pattern.cells.size());
  for (std::size_t i = rewrite.first_new; i < pattern.cells.size(); ++i) {
    const Cell& cell = pattern.cells[i];
    if (!cell.op) {
      sample.data[i] = draw_leaf(cell, sample.values, Spread::mixed, unused);
      continue;
    }
    auto program = program_of(pattern, cell, sample, steps);
    if (!program) return false;
    run_cell(*program, pattern, i, sample);
  }
  return is_close(sample.data[pattern.root], sample.data[rewrite.result]);
}

double tolerance_for(const Data& wanted) {
  // Above the rounding of a float32 literal, such as the one in Gelu's tanh form.
  constexpr double kRelative = 1e-7;
  constexpr double kAbsolute = 1e-11;
  double largest = 0;
  for (const double element : wanted)
    largest = std::isfinite(element) ? std::max(largest, std::abs(element)) : largest;
  return kRelative * largest + kAbsolute;
}

bool is_close(const Data& wanted, const Data& given) {
  const double tolerance = tolerance_for(wanted);
  return std::ranges::equal(wanted, given, [&](double a, double b) {
    return !std::isfinite(a) || std::abs(a - b) <= tolerance;
  });
}

bool is_finite(const Data& data) {
  // Beyond this, a form has lost the digits that a comparison needs.
  constexpr double kLargest = 1e30;
  return std::ranges::all_of(data, [](double element) { return std::abs(element) < kLargest; });
}

std::uint64_t fingerprint(const Data& data) {
  constexpr double kNoise = 1e-12;
  constexpr int kRoundedBits = 22;
  std::uint64_t hash = 0;
  for (const double element : data) {
    const auto bits = std::bit_cast<std::uint64_t>(std::abs(element) < kNoise ? 0.0 : element);
    hash = std::rotl(hash, 29) ^ ((bits + (1ULL << (kRoundedBits - 1))) >> kRoundedBits);
    hash *= 0x9E3779B97F4A7C15ULL;
  }
  return hash;
}

}  // namespace onnxsat::discovery
