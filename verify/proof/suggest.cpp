// The claim is computed at many small sizes, which sorts them into good and bad. A guard is a few
// simple conditions that together rule out every bad one. Guards go to the prover in order of how
// many good ones they keep, and each that is refuted adds a bad one.

#include "verify/proof/suggest.h"

#include <algorithm>
#include <bitset>

#include "io/wording.h"
#include "verify/proof/assumption.h"
#include "verify/proof/counterexample.h"

namespace onnxsat::verify {
namespace {

using tensor::Claim;

constexpr std::size_t kSamples = 160;
constexpr std::size_t kMostPoints = 256;
constexpr std::size_t kFewSymbols = 4;
constexpr int kMostConditions = 4;
constexpr int kMostProofs = 12;
constexpr int kMostSteps = 200'000;

using Points = std::bitset<kMostPoints>;
using Guard = std::vector<std::size_t>;

// The numbers in the claim's shapes, ascending.
Terms numbers_in(const Claim& claim) {
  Terms numbers = {1, 0, 2};
  const auto note = [&](Term term) {
    visit(term, [&](Term part) {
      const std::int64_t value =
          std::abs(std::max(part.as_integer().value_or(0), -tensor::kSizeBound));
      if (value < tensor::kSizeBound) add_once(numbers, value);
      return true;
    });
  };
  for (const tensor::Graph* graph : {&claim.before, &claim.after}) {
    for (const tensor::Value& value : graph->values)
      std::ranges::for_each(value.type.shape.value_or(Terms{}), note);
  }
  std::ranges::sort(numbers, tensor::TermOrder{});
  return numbers;
}

// The plainest and weakest come first, and win ties.
Terms simple_conditions(const Setting& setting) {
  Terms symbols = setting.symbols();
  std::erase_if(symbols, [](Term symbol) { return symbol.sort() == Sort::boolean; });
  Terms numbers = numbers_in(setting.claim);
  Terms conditions;
  const auto each_pair = [&](Term (*relate)(Term, Term)) {
    for (const Term a : symbols) {
      for (const Term b : symbols) {
        if (a.sort() == b.sort()) add_once(conditions, relate(a, b));
      }
    }
  };
  const auto each_number = [&](const std::function<Term(Term, Term)>& relate) {
    for (const Term number : numbers) {
      for (const Term symbol : symbols) add_once(conditions, relate(symbol, number));
    }
  };
  each_number(tensor::equal);
  each_pair(tensor::equal);
  each_number([](Term symbol, Term number) {
    const bool divides = symbol.sort() == Sort::integer && number != 0;
    return divides ? equal(modulo(symbol, number), 0) : tensor::truth(true);
  });
  each_number([](Term symbol, Term number) { return at_most(number, symbol); });
  each_number([](Term symbol, Term number) { return !equal(symbol, number); });
  std::ranges::reverse(numbers);
  each_number(tensor::at_most);
  each_pair(tensor::at_most);
  std::erase_if(conditions, [](Term condition) { return condition.kind() == TermKind::literal; });
  return conditions;
}

// Drawn sizes are mostly 1 and 2, which would flatter a guard that allows nothing else.
void widen(const Setting& setting, Assignment& sizes, Random& random) {
  for (auto& [symbol, value] : sizes) {
    if (symbol.sort() != Sort::integer) continue;
    const tensor::Scalar drawn = value;
    value = std::get<std::int64_t>(drawn) + static_cast<std::int64_t>(random() % 8);
    if (!meets_facts(setting, sizes)) value = drawn;
  }
}

class GuardSearch {
 public:
  GuardSearch(const Claim& claim, const Counterexample& counterexample) : claim_(claim) {
    const Setting setting(claim, 0);
    conditions_ = simple_conditions(setting);
    holds_.resize(conditions_.size());
    add_bad(counterexample);
    Random random(0);
    std::vector<Assignment> drawn;
    for (std::size_t i = 0; i < kSamples; ++i) {
      auto sizes = draw_sizes(setting, random);
      if (!sizes) break;
      if (i % 2 == 1 && sizes->size() <= kFewSymbols) widen(setting, *sizes, random);
      if (std::ranges::contains(drawn, *sizes)) continue;
      drawn.push_back(*sizes);
      if (const auto differs = differs_at(setting, *sizes))
        add_point(all_values(setting, *sizes), *differs);
    }
  }

  Terms run() {
    for (int proofs = 0; proofs < kMostProofs; ++proofs) {
      best_.clear();
      steps_ = 0;
      Guard guard;
      for (int length = 1; length <= kMostConditions; ++length) extend(guard, good_ | bad_, length);
      if (best_.empty()) break;
      const Proof proof = prove_under(best_);
      if (proof.verdict == Verdict::proved) return terms_of(best_);
      if (proof.counterexample) add_bad(*proof.counterexample);
      rejected_.push_back(best_);
    }
    return {};
  }

 private:
  void add_bad(const Counterexample& counterexample) {
    add_point({counterexample.values.begin(), counterexample.values.end()}, true);
  }

  void add_point(const Assignment& values, bool is_bad) {
    for (std::size_t i = 0; i < conditions_.size(); ++i) {
      holds_[i][points_] = evaluate(conditions_[i], valuation_of(values)) == tensor::Scalar(true);
    }
    (is_bad ? bad_ : good_).set(points_++);
  }

  // Each step rules out the first bad point that is left.
  void extend(Guard& guard, const Points& left, int length) {
    const std::size_t kept = (left & good_).count();
    if (kept == 0 || (!best_.empty() && kept <= best_kept_)) return;
    const Points bad = left & bad_;
    if (bad.none()) {
      Guard sorted = guard;
      std::ranges::sort(sorted);
      if (std::ranges::contains(rejected_, sorted)) return;
      best_ = std::move(sorted);
      best_kept_ = kept;
      return;
    }
    std::size_t first = 0;
    while (!bad[first]) ++first;
    for (std::size_t i = 0; i < conditions_.size() && length > 0 && steps_ < kMostSteps; ++i) {
      if (holds_[i][first]) continue;
      ++steps_;
      guard.push_back(i);
      extend(guard, left & holds_[i], length - 1);
      guard.pop_back();
    }
  }

  [[nodiscard]] Terms terms_of(const Guard& guard) const {
    Terms terms;
    for (const std::size_t i : guard) terms.push_back(conditions_[i]);
    return terms;
  }

  [[nodiscard]] Proof prove_under(const Guard& guard) const {
    Claim guarded = claim_;
    std::ranges::copy(terms_of(guard), std::back_inserter(guarded.assumptions));
    return prove(guarded);
  }

  const Claim& claim_;
  Terms conditions_;
  std::vector<Points> holds_;
  Points good_;
  Points bad_;
  std::size_t points_ = 0;
  std::vector<Guard> rejected_;
  Guard best_;
  std::size_t best_kept_ = 0;
  int steps_ = 0;
};

// A fact about one input's elements that is enough. `relate` compares an element with a number.
std::optional<std::string> suggest_fact(const Claim& claim, Term (*relate)(Term, Term),
                                        int number) {
  // The first input is mostly the data, so it comes last, and is not asked to be one number.
  const std::size_t count = claim.before.inputs.size();
  for (std::size_t place = 1; place < count + (relate == tensor::equal ? 0 : 1); ++place) {
    const std::size_t input = place % count;
    const Sort sort = sort_of(claim.before[claim.before.inputs[input]].type.element);
    if (sort == Sort::boolean) continue;
    Claim guarded = claim;
    guarded.facts.emplace_back(input, relate(number, tensor::any_element(sort)));
    if (is_quickly_proved(guarded)) return to_string(claim, guarded.facts.back());
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> suggest_guard(const Claim& claim, const Counterexample& counterexample) {
  const bool data_matters = counterexample.obligation == to_string(Obligation::value) ||
                            counterexample.obligation == to_string(Obligation::definedness);
  // A sign leaves half of all data, which is more than most conditions on sizes leave.
  const auto differs = [](Term a, Term b) { return !equal(a, b); };
  for (const auto relate : {+differs, tensor::at_most, tensor::less}) {
    if (!data_matters) break;
    if (auto fact = suggest_fact(claim, relate, 0)) return {std::move(*fact)};
  }
  std::vector<std::string> guard;
  GuardSearch search(claim, counterexample);
  for (const Term condition : search.run()) guard.push_back(io::printable(to_string(condition)));
  for (const int number : {1, 0}) {
    if (!guard.empty() || !data_matters) break;
    if (auto fact = suggest_fact(claim, tensor::equal, number)) guard.push_back(std::move(*fact));
  }
  return guard;
}

}  // namespace onnxsat::verify
