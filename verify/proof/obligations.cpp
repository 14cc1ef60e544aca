#include "verify/proof/obligations.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "io/wording.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Node;
using tensor::real;
using tensor::SymbolicTensor;

constexpr std::size_t kMostDemands = 2000;

// What a partial function needs of its arguments.
Term domain_of(Term term) {
  const auto args = term.args();
  if (term.kind() == TermKind::inverse) return !equal(args[0], real(0));
  if (is_call(term, "sqrt")) return at_most(real(0), args[0]);
  if (is_call(term, "log")) return less(real(0), args[0]);
  if (!is_call(term, "pow")) return tensor::truth(true);
  const auto exponent = args[1].as_real();
  const Term whole = exponent ? tensor::truth(*exponent == std::floor(*exponent))
                              : equal(tensor::apply("floor", Sort::real, {args[1]}), args[1]);
  return (at_most(real(0), args[0]) || whole) &&
         (!equal(args[0], real(0)) || at_most(real(0), args[1]));
}

// That a condition holds wherever `path` leads, for all values of the enclosing binders.
struct Demand {
  Terms variables;
  Term path;
  Term holds;
};

// What it takes for an element to be defined.
class Demands {
 public:
  explicit Demands(Term element) { gather(element, {}, tensor::truth(true)); }

  std::vector<Demand> all;

 private:
  void gather(Term term, const Terms& variables, Term path) {
    if (!traits(term).has_partial || std::ranges::contains(seen_, std::pair(term, path))) return;
    if (seen_.size() == kMostDemands) throw TooHard("it divides in too many places");
    seen_.emplace_back(term, path);
    const auto args = term.args();
    if (is_binder(term)) {
      const Binder binder = binder_of(term);
      Terms inner = variables;
      Terms own;
      while (own.size() < binder.variables.size()) {
        own.push_back(tensor::dimension(fmt::format("%any{}", inner.size())));
        inner.push_back(own.back());
      }
      const Term inside =
          within(own, binder.extents) && replace(binder.guard, binder.variables, own);
      gather(replace(binder.body, binder.variables, own), inner, path && inside);
    } else if (term.kind() == TermKind::ite) {
      gather(args[0], variables, path);
      gather(args[1], variables, path && args[0]);
      gather(args[2], variables, path && !args[0]);
    } else {
      for (const Term arg : args) gather(arg, variables, path);
      if (const Term holds = domain_of(term); !holds.is_true())
        all.emplace_back(variables, path, holds);
    }
  }

  std::vector<std::pair<Term, Term>> seen_;
};

struct Unmatched {
  std::string gap;
};

class Discharge {
 public:
  Discharge(Setting& setting, Reasoner::Effort effort, Products products, const QueryLog& log)
      : setting_(setting),
        claim_(setting.claim),
        context_(products, log),
        reasoner_(context_, effort) {}

  Attempt run() {
    for (const Term fact : setting_.facts) context_.assume(fact);
    if (context_.is_contradictory()) return {Attempt::Outcome::vacuous};
    for (Universal& fact : setting_.element_facts()) context_.assume(std::move(fact));
    try {
      const Interpretation before = interpret_before();
      const Interpretation after = setting_.interpret(claim_.after, opaque_meaning(false));
      prove_valid(after);
      if (before.outputs.size() != after.outputs.size())
        throw Unmatched("both give as many outputs");
      for (std::size_t i = 0; i < before.outputs.size(); ++i)
        prove_shape(before.outputs[i], after.outputs[i], i);
      for (std::size_t i = 0; i < before.outputs.size(); ++i) {
        if (const auto failed = compare_elements(before.outputs[i], after.outputs[i])) {
          throw Unmatched(fmt::format(*failed == Obligation::value
                                          ? fmt::runtime("{} has the same values")
                                          : fmt::runtime("{} is defined wherever it was"),
                                      output_name(i)));
        }
      }
    } catch (const Unmatched& failure) {
      return {Attempt::Outcome::failed, failure.gap, std::move(reasoner_.suspects)};
    }
    return {};
  }

 private:
  struct OpaqueCall {
    tensor::Op op;
    std::vector<SymbolicTensor> operands;
    std::vector<SymbolicTensor> results;
  };

  [[nodiscard]] std::string output_name(std::size_t position) const {
    return fmt::format("the output '{}'", io::printable(claim_.before.outputs[position].name));
  }

  void assume_valid(const Interpretation& side) {
    for (const auto& requirement : side.requirements) context_.assume(requirement.condition.holds);
    for (const auto& [node, condition] : side.data_requirements) {
      Terms index;
      while (index.size() < condition.extents.size())
        index.push_back(tensor::dimension(fmt::format("%any{}", index.size())));
      const Universal fact{index,
                           implies(within(index, condition.extents), condition.holds(index))};
      if (traits(fact.holds).is_discrete()) {
        context_.assume(fact);
      } else {
        reasoner_.premises.push_back(fact);
      }
    }
  }

  Interpretation interpret_before() {
    const auto is_opaque = [](const Node& node) { return node.op.definition == nullptr; };
    assume_valid(setting_.before);
    if (std::ranges::none_of(claim_.before.nodes, is_opaque)) return setting_.before;
    Interpretation before = setting_.interpret(claim_.before, opaque_meaning(true));
    assume_valid(before);
    return before;
  }

  bool same_tensor(const SymbolicTensor& a, const SymbolicTensor& b) {
    if (!a.at || !b.at || a.at == b.at) return a.at == b.at;
    return a.element == b.element && context_.entails(tensor::all_equal(a.shape, b.shape)) &&
           !compare_elements(a, b);
  }

  // An opaque node is an unknown function. Only those that the first graph applies are known to
  // be valid.
  OpaqueMeaning opaque_meaning(bool is_before) {
    return [this, is_before](const Graph& graph, const Node& node,
                             const std::vector<SymbolicTensor>& operands) {
      auto results = setting_.unknown_results(graph, node);
      const auto same = [this](const auto& a, const auto& b) { return same_tensor(a, b); };
      const auto covers = [](const auto& known, const auto& wanted) {
        return known.at || !wanted.at;
      };
      for (const OpaqueCall& call : calls_) {
        if (node.op.deterministic && call.op == node.op &&
            std::ranges::equal(call.results, results, covers) &&
            std::ranges::equal(call.operands, operands, same)) {
          equate_sizes(results, call.results);
          return call.results;
        }
      }
      if (!is_before) {
        throw Unmatched(
            fmt::format("{}, which is not modelled, does what one in the first graph does",
                        name_of(graph, node)));
      }
      calls_.emplace_back(node.op, operands, results);
      return results;
    };
  }

  void equate_sizes(const std::vector<SymbolicTensor>& own,
                    const std::vector<SymbolicTensor>& known) {
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i].rank() != known[i].rank()) continue;
      for (int axis = 0; axis < own[i].rank(); ++axis) {
        const Term size = own[i].shape[axis];
        if (size.kind() == TermKind::symbol && size.name().starts_with('?'))
          context_.assume(equal(size, known[i].shape[axis]));
      }
    }
  }

  void require(Term statement, const std::function<std::string()>& gap) {
    const bool discrete = traits(statement).is_discrete();
    if (discrete ? context_.entails(statement) : reasoner_.proves(statement)) return;
    if (discrete) reasoner_.suspects = {tensor::all_of(context_.facts()) && !statement};
    throw Unmatched(gap());
  }

  void prove_valid(const Interpretation& after) {
    const auto gap = [&](const Node* node) {
      return [this, node] { return fmt::format("{} is valid", name_of(claim_.after, *node)); };
    };
    for (const auto& [node, condition] : after.requirements) {
      require(condition.holds, gap(node));
      context_.assume(condition.holds);
    }
    for (const auto& [node, condition] : after.data_requirements) {
      const Context::Names names(context_);
      const Terms index = context_.fresh_indices(condition.extents.size());
      const Context::Scope scope(context_, within(index, condition.extents));
      require(condition.holds(index), gap(node));
    }
  }

  void prove_shape(const SymbolicTensor& before, const SymbolicTensor& after,
                   std::size_t position) {
    const auto gap = [&] { return output_name(position) + " has the same type and shape"; };
    require(tensor::truth(before.element == after.element && before.rank() == after.rank()), gap);
    for (int axis = 0; axis < before.rank(); ++axis)
      require(equal(before.shape[axis], after.shape[axis]), gap);
  }

  // The obligation that it cannot prove of two tensors of one shape, if any.
  std::optional<Obligation> compare_elements(const SymbolicTensor& before,
                                             const SymbolicTensor& after) {
    const Context::Names names(context_);
    Terms index = context_.fresh_indices(before.shape.size());
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (before.shape[axis] == 1) index[axis] = 0;
    }
    const Term a = before(index);
    const Term b = after(index);
    if (a == b && reasoner_.proves_equal(a, b)) return std::nullopt;
    const Context::Scope scope(context_, within(index, before.shape));
    const std::size_t premises = reasoner_.premises.size();
    const Demands met(a);
    for (const Demand& demand : met.all)
      reasoner_.premises.emplace_back(demand.variables, implies(demand.path, demand.holds));
    std::optional<Obligation> failed;
    if (!reasoner_.proves_equal(a, b)) {
      failed = Obligation::value;
    } else if (!is_defined(b, met)) {
      failed = Obligation::definedness;
    }
    reasoner_.premises.resize(premises);
    return failed && context_.is_contradictory() ? std::nullopt : failed;
  }

  bool is_defined(Term element, const Demands& met) {
    const Demands wanted(element);
    return std::ranges::all_of(wanted.all, [&](const Demand& demand) {
      const auto is_same = [&](const Demand& other) {
        return other.holds == demand.holds && other.path == demand.path;
      };
      if (std::ranges::any_of(met.all, is_same)) return true;
      const Context::Names names(context_);
      const Terms point = context_.fresh_indices(demand.variables.size());
      Terms known;
      Terms doubtful;
      for (const Term part : conjuncts(replace(demand.path, demand.variables, point))) {
        (traits(part).is_discrete() ? known : doubtful).push_back(part);
      }
      const Context::Scope scope(context_, tensor::all_of(known));
      return reasoner_.proves(
          implies(tensor::all_of(doubtful), replace(demand.holds, demand.variables, point)));
    });
  }

  Setting& setting_;
  const tensor::Claim& claim_;
  Context context_;
  Reasoner reasoner_;
  std::vector<OpaqueCall> calls_;
};

}  // namespace

std::string to_string(Obligation obligation) {
  constexpr std::array kNames = {"validity", "shape", "value", "definedness"};
  return kNames.at(static_cast<std::size_t>(obligation));
}

Attempt discharge(Setting& setting, Reasoner::Effort effort, Products products,
                  const QueryLog& log) {
  return Discharge(setting, effort, products, log).run();
}

}  // namespace onnxsat::verify
