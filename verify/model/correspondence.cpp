#include "verify/model/correspondence.h"

#include <algorithm>

#include "tensor/bodies.h"
#include "verify/proof/pairing.h"

namespace onnxsat::verify {

using tensor::kAbsent;
using tensor::ValueId;

Correspondence::Correspondence(Forms& first, tensor::Graph second, Inquiry& shared)
    : forms(first),
      inquiry(shared),
      graph(std::move(second)),
      producers(tensor::producers(graph)),
      counterparts(graph.values.size()) {
  for (std::size_t id = 0; id < graph.values.size(); ++id) {
    if (const auto& data = graph.values[id].data) counterparts[id].weight = stored_weight(*data);
  }
  // A default is no constant.
  for (const ValueId input : graph.inputs) (*this)[input].weight = nullptr;
  for (const tensor::Node& node : graph.nodes) {
    if (node.outputs.size() != 1 || node.outputs[0] == kAbsent) continue;
    std::vector<WeightPtr> operands;
    for (const ValueId input : node.inputs)
      operands.push_back(input == kAbsent ? nullptr : (*this)[input].weight);
    (*this)[node.outputs[0]].weight =
        computed_weight(node.op, std::move(operands), graph[node.outputs[0]].type, inquiry.after);
  }
}

const tensor::Node* Correspondence::producer(ValueId id) const {
  const std::uint32_t position = producers[index_of(id)];
  return position == tensor::kNoProducer ? nullptr : &graph.nodes[position];
}

bool Correspondence::is_open(ValueId id) const {
  return id != kAbsent && !(*this)[id].is_known() && (*this)[id].weight == nullptr;
}

bool Correspondence::may_equal(ValueId id, ClassId eclass) const {
  const tensor::TensorType& own = graph[id].type;
  const tensor::TensorType& other = forms.fact(eclass).type;
  return own.element == other.element && own.shape && other.shape &&
         !tensor::all_equal(*own.shape, *other.shape).is_false();
}

void Correspondence::adopt_sizes(const Substitution& learned) {
  sizes.add_all(learned);
  for (tensor::Node& node : graph.nodes) node.op = learned(std::move(node.op));
  for (tensor::Value& value : graph.values) {
    if (value.type.shape) value.type.shape = learned(*value.type.shape);
  }
}

void Correspondence::settle(ValueId id, ClassId eclass, Counterpart::Ground ground) {
  Counterpart& counterpart = (*this)[id];
  if (!counterpart.is_known()) counterpart.ground = ground;
  if (!std::ranges::contains(counterpart.classes, eclass)) counterpart.classes.push_back(eclass);
  const auto& theirs = forms.fact(eclass).type.shape;
  const Terms own = graph[id].type.shape.value_or(Terms{});
  if (!theirs || theirs->size() != own.size()) return;
  Substitution learned;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    const Term size = learned(own[axis]);
    if (size.kind() == TermKind::symbol && is_second_models_size(size))
      learned.add(size, (*theirs)[axis]);
  }
  if (learned(own) != own) adopt_sizes(learned);
}

bool Correspondence::same_terms(const Terms& a, const Terms& b) {
  return std::ranges::equal(a, b, [&](Term x, Term y) {
    return x == y || (x.sort() != Sort::real && x.sort() == y.sort() && forms.entails(equal(x, y)));
  });
}

bool Correspondence::same_operator(const tensor::Op& a, const tensor::Op& b) {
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

const std::optional<Agreement>& Correspondence::agreement_of(ValueId id, ClassId eclass) {
  const auto [entry, is_new] = agreements_.try_emplace({id, eclass});
  const WeightPtr theirs = is_new ? forms.weight(eclass) : nullptr;
  if (theirs != nullptr && (*this)[id].weight != nullptr)
    entry->second = inquiry.weigher.compare(theirs, (*this)[id].weight);
  return entry->second;
}

// What the model itself computes from constants, a runtime rounds just so.
bool Correspondence::is_exact(const Agreement& agreement, ClassId eclass) const {
  return agreement.largest_difference == 0 &&
         (!agreement.is_rounded || forms.egraph().is_original(eclass));
}

bool Correspondence::accepts(const Agreement& agreement, ClassId eclass, ClassId reader) const {
  return agreement.holds() && (is_exact(agreement, eclass) || !forms.shows_rounding(reader));
}

bool Correspondence::agrees(ValueId id, ClassId eclass, ClassId reader) {
  if (id == kAbsent) return forms.is_absent(eclass);
  const Counterpart& own = (*this)[id];
  if (std::ranges::contains(own.classes, eclass)) return true;
  if (own.weight == nullptr) return false;
  const auto& agreement = agreement_of(id, eclass);
  if (!agreement || !accepts(*agreement, eclass, reader)) return false;
  if ((forms.weight(eclass)->op && own.weight->data) || agreement->largest_difference > 0)
    folded[id] = *agreement;
  return true;
}

}  // namespace onnxsat::verify
