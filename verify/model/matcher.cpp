// A node is found by congruence if the first graph has a form with its operator over its operands'
// counterparts. Otherwise the runs and the names suggest a value that it may equal, and the prover
// gets the nodes between. If that fails further on too, the suggestion is assumed, so that the rest
// of the graph is still decided.

#include "verify/model/matcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "io/wording.h"
#include "tensor/bodies.h"
#include "verify/model/changed_regions.h"
#include "verify/model/cut.h"
#include "verify/proof/pairing.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {
namespace {

using rules::TensorEGraph;
using tensor::Graph;
using tensor::kAbsent;
using tensor::Node;
using tensor::ValueId;
using Ground = Counterpart::Ground;

// How often a cut takes in one more node, and how many of those cuts go to the prover.
constexpr int kMostGrowth = 12;
constexpr int kMostQuestionsOnOneValue = 3;
constexpr std::size_t kMostSuggestions = 3;
// With so many suggestions left unproved behind a value, the first of them is assumed.
constexpr int kMostDoubtsInCut = 3;

struct Body {
  // What its captures are in the first graph's body, by position.
  std::vector<std::size_t> captures;
  rules::Surroundings surroundings;
  // What is known of the sizes outside it.
  Substitution sizes;
};

class Matcher {
 public:
  Matcher(const Graph& before, Graph after, Inquiry& inquiry, std::optional<Body> body)
      : before_(before),
        inquiry_(inquiry),
        body_(std::move(body)),
        forms_(before, after, body_.transform([](const Body& own) { return own.surroundings; }),
               inquiry),
        known_{forms_, std::move(after)},
        after_(known_.graph) {
    known_.producers = producers(after_);
    known_.counterparts.resize(after_.values.size());
  }

  GraphProof run() {
    start();
    std::size_t from = 0;
    while (const auto again = pass(from)) from = *again;
    GraphProof result = changed_regions(known_);
    for (GraphProof& inner : bodies_ | std::views::values | std::views::join) {
      result.regions.append_range(std::move(inner.regions));
      result.nodes += inner.nodes;
      result.unchanged_nodes += inner.unchanged_nodes;
    }
    result.obstacle = first_obstacle();
    result.is_proved = result.obstacle.empty();
    return result;
  }

 private:
  // A value of the first graph that one of the second seems to be, and why that is not proved.
  struct Doubt {
    ClassId eclass;
    Obstacle obstacle;
    bool is_about_weights = false;
  };

  [[nodiscard]] const TensorEGraph& egraph() const { return forms_.egraph(); }

  void start() {
    if (body_) adopt_sizes(body_->sizes);
    for (std::size_t i = 0; i < after_.inputs.size(); ++i)
      settle(after_.inputs[i], egraph().class_of(before_.inputs[i]), Ground::given);
    for (std::size_t i = 0; body_ && i < after_.captures.size(); ++i)
      settle(after_.captures[i], egraph().class_of(before_.captures[body_->captures[i]]),
             Ground::given);
    for (std::size_t id = 0; id < after_.values.size(); ++id) {
      const auto& data = after_.values[id].data;
      if (data && !known_.counterparts[id].is_known())
        known_.counterparts[id].weight = stored_weight(*data);
    }
    for (const Node& node : after_.nodes) {
      if (node.outputs.size() != 1 || node.outputs[0] == kAbsent) continue;
      std::vector<WeightPtr> operands;
      for (const ValueId input : node.inputs)
        operands.push_back(input == kAbsent ? nullptr : known_[input].weight);
      known_[node.outputs[0]].weight = computed_weight(
          node.op, std::move(operands), after_[node.outputs[0]].type, inquiry_.after);
    }
    for (const Node& node : before_.nodes) {
      for (const ValueId id : node.outputs) {
        if (id == kAbsent || forms_.weight(egraph().class_of(id)) != nullptr) continue;
        own_values_.push_back(id);
      }
    }
  }

  // Returns where to start again, if it has assumed something.
  std::optional<std::size_t> pass(std::size_t from) {
    for (std::size_t position = from; position < after_.nodes.size(); ++position) {
      const Node& node = after_.nodes[position];
      const auto open = std::ranges::find_if(node.outputs, [&](ValueId id) { return is_open(id); });
      if (open == node.outputs.end()) continue;
      Deadline::check();
      inquiry_.tell(fmt::format("matching: node {} of {}", position + 1, after_.nodes.size()));
      if (find_form(node) || try_suggestions(node)) continue;
      const Cut cut(known_, *open);
      const std::vector<ValueId> doubtful = doubts_in(cut);
      if (!doubtful.empty() && (!cut.is_handy() || std::ssize(doubtful) >= kMostDoubtsInCut))
        return assume(doubtful[0]);
    }
    for (std::size_t i = 0; i < std::min(after_.outputs.size(), before_.outputs.size()); ++i) {
      const ValueId value = after_.outputs[i].value;
      const ClassId wanted = egraph().class_of(before_.outputs[i].value);
      if (agrees(value, wanted) || try_prover(value, wanted)) continue;
      const std::vector<ValueId> doubtful = doubts_in(Cut(known_, value));
      if (!doubtful.empty() && doubtful[0] != value) return assume(doubtful[0]);
      // Whatever else it was thought to be, it has to be this.
      Counterpart& output = known_[value];
      output.obstacle = doubts_.contains(value) ? doubts_.at(value).obstacle : last_failure_;
      output.ground = Ground::assumed;
      output.classes.insert(output.classes.begin(), wanted);
    }
    count_weights();
    return std::nullopt;
  }

  [[nodiscard]] bool is_open(ValueId id) const {
    return id != kAbsent && !known_[id].is_known() && known_[id].weight == nullptr;
  }

  [[nodiscard]] std::vector<ValueId> doubts_in(const Cut& cut) const {
    std::vector<ValueId> found;
    for (const std::uint32_t position : cut.nodes()) {
      for (const ValueId id : after_.nodes[position].outputs) {
        if (is_open(id) && doubts_.contains(id)) found.push_back(id);
      }
    }
    return found;
  }

  std::size_t assume(ValueId value) {
    const Doubt doubt = doubts_.at(value);
    settle(value, doubt.eclass, Ground::assumed);
    known_[value].obstacle = doubt.obstacle;
    runs_have_parted_ |= doubt.obstacle.verdict == Verdict::refuted || doubt.is_about_weights;
    const std::size_t position = known_.producers[index_of(value)];
    std::erase_if(doubts_, [&](const auto& entry) {
      return known_.producers[index_of(entry.first)] > position;
    });
    return position + 1;
  }

  // Sizes

  void adopt_sizes(const Substitution& sizes) {
    for (Node& node : after_.nodes) node.op = sizes(std::move(node.op));
    for (tensor::Value& value : after_.values) {
      if (value.type.shape) value.type.shape = sizes(*value.type.shape);
    }
  }

  // A size that first appears in a value is that value's counterpart's.
  void settle(ValueId value, ClassId eclass, Ground ground) {
    Counterpart& counterpart = known_[value];
    if (!counterpart.is_known()) counterpart.ground = ground;
    if (!std::ranges::contains(counterpart.classes, eclass)) counterpart.classes.push_back(eclass);
    const auto& theirs = forms_.fact(eclass).type.shape;
    const Terms own = after_[value].type.shape.value_or(Terms{});
    if (!theirs || theirs->size() != own.size()) return;
    Substitution learned;
    bool learns = false;
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      const Term size = learned(own[axis]);
      if (size.kind() != TermKind::symbol || !is_second_models_size(size)) continue;
      learned.add(size, (*theirs)[axis]);
      sizes_.add(size, (*theirs)[axis]);
      learns = true;
    }
    if (learns) adopt_sizes(learned);
  }

  bool same_terms(const Terms& a, const Terms& b) {
    return std::ranges::equal(a, b, [&](Term x, Term y) {
      return x == y ||
             (x.sort() != Sort::real && x.sort() == y.sort() && forms_.entails(equal(x, y)));
    });
  }

  // Bodies are left to the caller.
  bool same_operator(const tensor::Op& a, const tensor::Op& b) {
    if (a.definition != b.definition || a.type != b.type || a.domain != b.domain ||
        a.overload != b.overload || a.attributes.size() != b.attributes.size()) {
      return false;
    }
    return std::ranges::all_of(a.attributes, [&](const tensor::Attribute& own) {
      const tensor::AttributeValue* other = b.find(own.name);
      if (other == nullptr || other->index() != own.value.index()) return false;
      if (const auto* term = std::get_if<Term>(other))
        return same_terms({*term}, {std::get<Term>(own.value)});
      if (const auto* terms = std::get_if<Terms>(other))
        return same_terms(*terms, std::get<Terms>(own.value));
      return own.value == *other || !bodies_in(own).empty();
    });
  }

  // Congruence

  const std::optional<Agreement>& agreement_of(ValueId value, ClassId eclass) {
    const auto [entry, is_new] = agreements_.try_emplace({value, eclass});
    const WeightPtr theirs = is_new ? forms_.weight(eclass) : nullptr;
    if (theirs != nullptr) entry->second = inquiry_.weigher.compare(theirs, known_[value].weight);
    return entry->second;
  }

  bool agrees(ValueId value, ClassId eclass) {
    if (value == kAbsent) return forms_.engine().node(founder(eclass)).op == TensorEGraph::kAbsent;
    if (std::ranges::contains(known_[value].classes, eclass)) return true;
    if (known_[value].weight == nullptr) return false;
    const auto& agreement = agreement_of(value, eclass);
    if (!agreement || !agreement->holds()) return false;
    const bool is_folded = forms_.weight(eclass)->op && known_[value].weight->data;
    if (is_folded || agreement->largest_difference > 0) folded_[value] = *agreement;
    return true;
  }

  [[nodiscard]] std::vector<NodeId> forms_to_try(const Node& node) const {
    const auto known = std::ranges::find_if(
        node.inputs, [&](ValueId id) { return id != kAbsent && known_[id].is_known(); });
    const egraph::Op code = node.op.definition != nullptr
                                ? TensorEGraph::code_of(*node.op.definition)
                                : TensorEGraph::kOpaque;
    std::vector<NodeId> found;
    if (known == node.inputs.end()) found = forms_.engine().nodes_with(code);
    for (const ClassId eclass :
         known != node.inputs.end() ? known_[*known].classes : std::vector<ClassId>())
      found.append_range(forms_.engine().parents(eclass));
    std::erase_if(found, [&](NodeId form) {
      return forms_.engine().node(form).op != code || !forms_.is_usable(form);
    });
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    return found;
  }

  // How many operands, of those that no body captures, are not the form's.
  int count_misfits(std::span<const ValueId> inputs, std::span<const ClassId> operands,
                    bool weights) {
    int misfits = 0;
    for (const auto [input, operand] : std::views::zip(inputs, operands)) {
      const bool is_weight = input != kAbsent && known_[input].weight != nullptr;
      if (is_weight == weights && !agrees(input, operand)) ++misfits;
    }
    return misfits;
  }

  // Indices and sizes are often spelled out anew, and an opaque node cannot be part of a cut.
  bool proves_operands(const Node& node, std::span<const ValueId> inputs,
                       std::span<const ClassId> operands) {
    return std::ranges::all_of(std::views::zip(inputs, operands), [&](const auto& pair) {
      const auto [input, operand] = pair;
      if (agrees(input, operand)) return true;
      if (input == kAbsent || known_[input].weight != nullptr) return false;
      const bool is_worth = node.op.definition == nullptr ||
                            !is_float(after_[input].type.element) || !reads_data(input);
      return is_worth && may_equal(input, operand) && try_prover(input, operand);
    });
  }

  // Whether the nodes since the last counterparts read more than sizes and constants.
  [[nodiscard]] bool reads_data(ValueId value) const {
    const Cut cut(known_, value);
    return !cut.is_handy() || std::ranges::any_of(cut.nodes(), [&](std::uint32_t position) {
      return std::ranges::any_of(after_.nodes[position].inputs, [&](ValueId id) {
        return id != kAbsent && known_[id].is_known() && is_float(after_[id].type.element) &&
               !forms_.fact(known_[id].classes[0]).contents.constant;
      });
    });
  }

  bool find_form(const Node& node) {
    const std::span own = std::span(node.inputs).first(node.inputs.size() - node.op.captures);
    std::vector<std::pair<NodeId, std::vector<ClassId>>> near;
    bool found = false;
    for (const NodeId form : forms_to_try(node)) {
      const tensor::Op& op = *egraph().op(form);
      std::vector<ClassId> operands = egraph().operands(form);
      operands.resize(operands.size() - op.captures);
      if (operands.size() != own.size() || !same_operator(node.op, op)) continue;
      const bool swaps = op.definition != nullptr && op.definition->commutative && own.size() == 2;
      for (int order = 0; order < (swaps ? 2 : 1); ++order) {
        if (order == 1) std::swap(operands[0], operands[1]);
        const bool fits =
            count_misfits(own, operands, false) == 0 && count_misfits(own, operands, true) == 0;
        found |= fits && adopt(node, form);
        if (!fits) near.emplace_back(form, operands);
      }
    }
    for (const auto& [form, operands] : near) {
      if (found) break;
      found = proves_operands(node, own, operands) && adopt(node, form);
      if (!found && count_misfits(own, operands, false) == 0) doubt_weights(node, form, operands);
    }
    return found;
  }

  // A form that differs only in a few numbers is what the node was meant to be.
  void doubt_weights(const Node& node, NodeId form, std::span<const ClassId> operands) {
    std::string reason;
    for (const auto [input, operand] : std::views::zip(node.inputs, operands)) {
      if (agrees(input, operand)) continue;
      const auto& agreement = agreement_of(input, operand);
      const auto count =
          product(after_[input].type.shape.value_or(Terms{})).as_integer().value_or(0);
      if (!agreement || (count > 1 && 2 * agreement->mismatches > count)) return;
      reason = fmt::format("in its constant '{}', {}", io::printable(after_[input].name),
                           agreement->example);
      if (agreement->mismatches > 1)
        reason += fmt::format(", and {} more differ", agreement->mismatches - 1);
    }
    if (node.outputs.size() == 1 && !reason.empty())
      doubts_.try_emplace(node.outputs[0], forms_.engine().class_of(form),
                          Obstacle{.reason = reason}, true);
  }

  // The e-class of each of a form's results. Nothing if it lacks one that the node has.
  [[nodiscard]] std::optional<std::vector<ClassId>> results_of(NodeId form,
                                                               const Node& node) const {
    const ClassId whole = forms_.engine().class_of(form);
    const std::size_t count = forms_.fact(whole).parts.size();
    if (count == 0)
      return node.outputs.size() == 1 ? std::optional(std::vector{whole}) : std::nullopt;
    if (count != node.outputs.size()) return std::nullopt;
    std::vector<ClassId> results;
    for (std::size_t i = 0; i < count; ++i) {
      const auto part = forms_.engine().lookup(TensorEGraph::kProjection, i, std::span(&whole, 1));
      if (!part && node.outputs[i] != kAbsent) return std::nullopt;
      results.push_back(part ? forms_.engine().class_of(*part) : whole);
    }
    return results;
  }

  bool adopt(const Node& node, NodeId form) {
    const auto results = results_of(form, node);
    if (!results) return false;
    if (!node.op.deterministic) {
      const bool is_taken = std::ranges::any_of(
          node.outputs, [&](ValueId id) { return id != kAbsent && !is_open(id); });
      if (is_taken || !paired_draws_.insert(form).second) return false;
      inquiry_.assume(fmt::format("each {} gives in both models what it would give in the first",
                                  io::printable(node.op.type)));
    } else if (node.op.definition == nullptr && bodies_of(node.op).empty()) {
      inquiry_.assume(fmt::format("{} is a function of its attributes and operands",
                                  io::printable(node.op.type)));
    }
    const std::string obstacle = bodies_of(node.op).empty() ? "" : prove_bodies(node, form);
    for (const auto [output, result] : std::views::zip(node.outputs, *results)) {
      if (output == kAbsent) continue;
      if (!obstacle.empty()) {
        doubts_.try_emplace(output, result, Obstacle{.reason = obstacle});
        continue;
      }
      if (!known_[output].is_known()) known_[output].form = form;
      settle(output, result, Ground::form);
    }
    return obstacle.empty();
  }

  // Returns what stands in the way, if anything.
  std::string prove_bodies(const Node& node, NodeId form) {
    const tensor::Op& op = *egraph().op(form);
    const Node* own = egraph().origin(form).node;
    const std::vector<ClassId> operands = egraph().operands(form);
    const auto captured = std::span(operands).last(op.captures);
    std::vector<std::size_t> captures;
    for (const ValueId id : std::span(node.inputs).last(node.op.captures)) {
      auto twin = std::ranges::find_if(captured, [&](ClassId each) { return agrees(id, each); });
      if (twin == captured.end())
        twin = std::ranges::find_if(
            captured, [&](ClassId each) { return may_equal(id, each) && try_prover(id, each); });
      if (twin == captured.end())
        return fmt::format("its body reads '{}', and the first model's does not",
                           io::printable(after_[id].name));
      captures.push_back(twin - captured.begin());
    }
    if (!analysis_)
      analysis_.emplace(before_,
                        body_.transform([](const Body& outer) { return outer.surroundings; }));
    std::vector<GraphProof>& proofs = bodies_[&node] = {};
    std::string obstacle;
    for (const tensor::Attribute& attribute : node.op.attributes) {
      const tensor::Attribute other{attribute.name, *op.find(attribute.name)};
      if (bodies_in(attribute).size() != bodies_in(other).size()) return "it has other bodies";
      for (const auto& [second, first] : std::views::zip(bodies_in(attribute), bodies_in(other))) {
        if (first->inputs.size() != second->inputs.size()) return "its body has other inputs";
        Graph assuming = *first;
        assuming.assumed = forms_.size_facts();
        Body body{captures, analysis_->around(before_, own - before_.nodes.data(), *first),
                  body_ ? body_->sizes : Substitution()};
        body.sizes.add_all(sizes_);
        GraphProof& proof =
            proofs.emplace_back(Matcher(assuming, *second, inquiry_, std::move(body)).run());
        const std::string owner =
            fmt::format("{} of {}", io::printable(attribute.name), name_of(after_, node));
        for (ChangedRegion& region : proof.regions)
          region.owners.insert(region.owners.begin(), owner);
        if (obstacle.empty() && !proof.is_proved)
          obstacle = fmt::format("in its {}, {}", io::printable(attribute.name), proof.obstacle);
      }
    }
    return obstacle;
  }

  // Suggestions

  // Whether the runs agree on two values; nothing if one was not seen.
  [[nodiscard]] std::optional<bool> runs_agree(ValueId own, ValueId value) const {
    const auto first = inquiry_.first_run.find(before_[own].name);
    const auto second = inquiry_.second_run.find(after_[value].name);
    if (body_ || first == inquiry_.first_run.end() || second == inquiry_.second_run.end())
      return std::nullopt;
    return first->second.matches(second->second);
  }

  [[nodiscard]] bool may_equal(ValueId value, ClassId eclass) const {
    const tensor::TensorType& own = after_[value].type;
    const tensor::TensorType& other = forms_.fact(eclass).type;
    return own.element == other.element && own.shape && other.shape &&
           !tensor::all_equal(*own.shape, *other.shape).is_false();
  }

  bool try_suggestions(const Node& node) {
    bool proved = true;
    for (const ValueId value : node.outputs) proved &= !is_open(value) || try_suggestions(value);
    return proved;
  }

  bool try_suggestions(ValueId value) {
    std::vector<ValueId> twins;
    std::optional<ValueId> namesake;
    for (const ValueId own : own_values_) {
      const auto agree = runs_agree(own, value);
      const bool is_namesake =
          !after_[value].name.empty() && before_[own].name == after_[value].name;
      if ((!is_namesake && agree != true) || !may_equal(value, egraph().class_of(own))) continue;
      if (is_namesake) namesake = own;
      if (agree != false || runs_have_parted_)
        twins.insert(is_namesake ? twins.begin() : twins.end(), own);
    }
    std::vector<ClassId> tried;
    for (const ValueId twin : twins) {
      const ClassId eclass = egraph().class_of(twin);
      if (tried.size() == kMostSuggestions || std::ranges::contains(tried, eclass)) continue;
      tried.push_back(eclass);
      if (try_prover(value, eclass)) return true;
      if (runs_agree(twin, value) == true) last_failure_.reason += "; the runs agree on it";
      doubts_.try_emplace(value, eclass, last_failure_);
    }
    if (namesake && twins.empty())
      doubts_.try_emplace(value, egraph().class_of(*namesake),
                          Obstacle{Verdict::refuted, "the runs differ on it"});
    return false;
  }

  bool try_prover(ValueId value, ClassId eclass) {
    Cut cut(known_, value);
    last_failure_ = {
        .reason =
            cut.is_handy()
                ? "the first model has nothing like it that is made from the same values"
                : "no proved rule gives it, and it is too large for the prover, or not modelled"};
    int questions = 0;
    for (int growth = 0; cut.is_handy() && growth <= kMostGrowth; ++growth) {
      if (const auto question = cut.question(eclass, inquiry_.weigher)) {
        const Proof proof = answer(*question, inquiry_);
        Deadline::check();
        if (proof.verdict == Verdict::proved) {
          for (const std::string& assumption : proof.assumptions) inquiry_.assume(assumption);
          for (const auto& [stored, agreement] : question->shared_weights)
            folded_[stored] = agreement;
          proved_nodes_.insert_range(cut.nodes());
          settle(value, eclass, Ground::prover);
          return true;
        }
        if (questions == 0 && !proof.reason.empty()) last_failure_ = {proof.verdict, proof.reason};
        if (++questions == kMostQuestionsOnOneValue) break;
      }
      if (!cut.grow()) break;
    }
    return false;
  }

  // The verdict

  void count_weights() {
    FoldedConstants& total = inquiry_.constants;
    for (const Agreement& agreement : folded_ | std::views::values) {
      ++total.count;
      total.rounded += agreement.largest_difference > 0 ? 1 : 0;
      total.largest_difference = std::max(total.largest_difference, agreement.largest_difference);
    }
  }

  // A node that was neither found nor part of a cut gives no output, but still has to run.
  bool is_valid(const Node& node) {
    const ValueId result = node.outputs[0];
    if (result != kAbsent && known_[result].weight != nullptr)
      return !is_integer(after_[result].type.element) ||
             inquiry_.weigher.value(known_[result].weight);
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return is_open(id); }) ||
        proved_nodes_.contains(known_.producers[index_of(result)])) {
      return true;
    }
    if (node.op.definition == nullptr) return false;
    const tensor::Meaning meaning = tensor::meaning(node.op, after_.types_of(node.inputs));
    return meaning.element_conditions.empty() &&
           std::ranges::all_of(meaning.conditions, [&](const tensor::Condition& condition) {
             return forms_.entails(condition.holds);
           });
  }

  std::string first_obstacle() {
    if (after_.outputs.size() != before_.outputs.size())
      return fmt::format("there are {} outputs before and {} after", before_.outputs.size(),
                         after_.outputs.size());
    for (const Node& node : after_.nodes) {
      for (const ValueId id : node.outputs) {
        if (id != kAbsent && known_[id].ground == Ground::assumed)
          return fmt::format("{}: {}", name_of(after_, node), known_[id].obstacle.reason);
      }
    }
    for (const tensor::Output& output : after_.outputs) {
      if (known_[output.value].ground == Ground::assumed)
        return fmt::format("the output '{}': {}", io::printable(output.name),
                           known_[output.value].obstacle.reason);
    }
    const auto invalid =
        std::ranges::find_if_not(after_.nodes, [&](const Node& node) { return is_valid(node); });
    return invalid == after_.nodes.end()
               ? ""
               : fmt::format("there is no proof that {} is valid", name_of(after_, *invalid));
  }

  const Graph& before_;
  Inquiry& inquiry_;
  std::optional<Body> body_;
  Forms forms_;
  Correspondence known_;
  Graph& after_;
  // The first graph's computed values.
  std::vector<ValueId> own_values_;
  Substitution sizes_;
  std::optional<rules::ValueAnalysis> analysis_;
  std::map<ValueId, Doubt> doubts_;
  Obstacle last_failure_;
  // After that, a difference in the runs says nothing of a later node.
  bool runs_have_parted_ = false;
  std::map<std::pair<ValueId, ClassId>, std::optional<Agreement>> agreements_;
  std::map<ValueId, Agreement> folded_;
  std::set<std::uint32_t> proved_nodes_;
  std::set<NodeId> paired_draws_;
  std::map<const Node*, std::vector<GraphProof>> bodies_;
};

}  // namespace

GraphProof prove_graph(const Graph& before, Graph after, Inquiry& inquiry) {
  return Matcher(before, std::move(after), inquiry, std::nullopt).run();
}

}  // namespace onnxsat::verify
