#include "verify/proof/obligations.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/wording.h"
#include "verify/proof/elements.h"

namespace onnxsat::verify {
namespace {

using tensor::Graph;
using tensor::Node;
using tensor::SymbolicTensor;

struct Unmatched {
  std::string gap;
};

std::string_view wording_of(Shortfall shortfall) {
  constexpr std::array kWordings = {
      " has the same values", " is defined wherever it was",
      " keeps its value where a NaN or an infinity on the way gives a finite one",
      " has the same values, also where a NaN or an infinity reaches it"};
  return kWordings.at(static_cast<std::size_t>(shortfall));
}

class Discharge {
 public:
  Discharge(Setting& setting, Reasoner::Effort effort, Products products, const QueryLog& log,
            Nearness* nearness)
      : setting_(setting),
        claim_(setting.claim),
        context_(products, log),
        reasoner_(context_, effort, nearness),
        elements_(setting, context_, reasoner_) {}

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
        goal_ = output_name(i) + " has the same values";
        if (const auto failed = elements_.compare(before.outputs[i], after.outputs[i]))
          throw Unmatched(output_name(i) + std::string(wording_of(*failed)));
      }
    } catch (const Unmatched& failure) {
      return {Attempt::Outcome::failed, "there is no proof that " + failure.gap,
              std::move(reasoner_.suspects)};
    } catch (const TooHard& limit) {
      return {Attempt::Outcome::failed,
              fmt::format("the proof that {} was given up because {}", goal_, limit.what())};
    }
    return {.skips_undefined = elements_.skipped_undefined};
  }

 private:
  struct OpaqueCall {
    tensor::Op op;
    std::vector<SymbolicTensor> operands;
    std::vector<SymbolicTensor> results;
  };

  [[nodiscard]] std::string output_name(std::size_t position) const {
    const std::string name = io::printable(claim_.before.outputs[position].name);
    const std::uint32_t producer =
        producers(claim_.after)[index_of(claim_.after.outputs[position].value)];
    if (producer == tensor::kNoProducer) return fmt::format("the output '{}'", name);
    return fmt::format("the output '{}', from {} in the second graph,", name,
                       name_of(claim_.after, claim_.after.nodes[producer]));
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
           !elements_.compare(a, b);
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

  Setting& setting_;
  const tensor::Claim& claim_;
  Context context_;
  Reasoner reasoner_;
  ElementProver elements_;
  std::vector<OpaqueCall> calls_;
  // What is being proved, for a message.
  std::string goal_ = "the second graph is valid";
};

}  // namespace

std::string to_string(Obligation obligation) {
  constexpr std::array kNames = {"validity", "shape", "value", "definedness"};
  return kNames.at(static_cast<std::size_t>(obligation));
}

Attempt discharge(Setting& setting, Reasoner::Effort effort, Products products, const QueryLog& log,
                  Nearness* nearness) {
  return Discharge(setting, effort, products, log, nearness).run();
}

}  // namespace onnxsat::verify
