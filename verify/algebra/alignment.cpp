// Sums that are equal need not count alike: one may run over a kernel and the other over the same
// kernel padded, flipped, or cut into its even and odd taps. So each variable is traded for the
// index at which it reads a tensor. Every such change is one to one, so a bad guess costs a proof
// and never makes a wrong one.

#include "verify/algebra/alignment.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "verify/algebra/normal_form.h"

namespace onnxsat::verify {
namespace {

// A tensor and its axis, and a number that tells apart the variables which use the same.
using Slot = std::tuple<std::string, std::size_t, int>;

class Aligned {
 public:
  Aligned(const Summand& summand, std::map<Slot, Term>& shared, Context& context)
      : summand_(summand),
        uses_(uses_in(summand)),
        open_(summand.variables),
        shared_(shared),
        context_(context) {}

  void place_by_index() {
    for (const bool strided : {false, true}) {
      for (const Use& use : uses_) place_at(use, strided);
    }
  }

  void place_by_order() {
    for (const Use& use : uses_) {
      for (const Term variable : Terms(open_)) {
        if (mentions(use.index, variable)) bind(variable, take_slot(use.tensor, use.axis));
      }
    }
    for (const Term variable : Terms(open_)) bind(variable, take_slot("", 0));
  }

  // Once all summands are placed. A shared variable that this one does not use gets one value.
  [[nodiscard]] Term body() const {
    Terms guards = guards_;
    for (const auto& [slot, shared] : shared_) {
      if (std::ranges::contains(slots_, slot)) continue;
      const auto use = std::ranges::find_if(uses_, [&](const Use& own) {
        return own.tensor == std::get<0>(slot) && own.axis == std::get<1>(slot);
      });
      guards.push_back(equal(shared, use == uses_.end() ? 0 : placed(use->index)));
    }
    guards.push_back(within(map_placed(summand_.variables), summand_.extents));
    std::ranges::copy(map_placed(summand_.guards), std::back_inserter(guards));
    return ite(tensor::all_of(guards), placed(summand_.product()), tensor::real(0));
  }

 private:
  [[nodiscard]] Term placed(Term term) const { return replace(term, variables_, values_); }

  [[nodiscard]] Terms map_placed(Terms terms) const {
    for (Term& term : terms) term = placed(term);
    return terms;
  }

  Term take_slot(const std::string& tensor, std::size_t axis) {
    Slot slot{tensor, axis, 0};
    while (std::ranges::contains(slots_, slot)) ++std::get<2>(slot);
    slots_.push_back(slot);
    if (!shared_.contains(slot)) shared_.emplace(slot, context_.fresh_integer());
    return shared_.at(slot);
  }

  void bind(Term variable, Term value) {
    variables_.push_back(variable);
    values_.push_back(value);
    std::erase(open_, variable);
  }

  void place_at(const Use& use, bool strided) {
    for (const Term variable : open_) {
      const auto linear = linear_in(use.index, variable);
      if (!linear || mentions_any(linear->rest, open_)) continue;
      const Term step = linear->coefficient;
      const bool unit = step == 1 || step == -1;
      if (!unit && (!strided || mentions_any(step, summand_.variables) ||
                    !context_.entails(less(Term(0), step)))) {
        continue;
      }
      const Term offset = take_slot(use.tensor, use.axis) - placed(linear->rest);
      if (!unit) guards_.push_back(equal(modulo(offset, step), 0));
      bind(variable, unit ? offset * step : floor_div(offset, step));
      return;
    }
  }

  const Summand& summand_;
  std::vector<Use> uses_;
  Terms open_;
  Terms variables_;
  Terms values_;
  Terms guards_;
  std::vector<Slot> slots_;
  std::map<Slot, Term>& shared_;
  Context& context_;
};

}  // namespace

Term common_body(const Polynomial& summands, Alignment alignment, Context& context) {
  std::map<Slot, Term> shared;
  std::vector<Aligned> parts;
  parts.reserve(summands.size());
  for (const Summand& summand : summands) {
    Aligned& part = parts.emplace_back(summand, shared, context);
    if (alignment == Alignment::by_index) part.place_by_index();
    part.place_by_order();
  }
  Terms bodies = {tensor::real(0)};
  for (const Aligned& part : parts) bodies.push_back(part.body());
  return tensor::add(bodies);
}

}  // namespace onnxsat::verify
