#pragma once

// What is known so far of which of the first graph's values and forms the second graph's are.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "verify/model/forms.h"
#include "verify/proof/setting.h"

namespace onnxsat::verify {

// Why a value is not proved to be what it seems.
struct Obstacle {
  Verdict verdict = Verdict::unknown;
  std::string reason;
};

struct Counterpart {
  enum class Ground : std::uint8_t { none, given, form, prover, assumed };

  // Several, if constants that differ by rounding keep them apart.
  std::vector<ClassId> classes;
  Ground ground = Ground::none;
  // The form that its node is, if that is the ground.
  NodeId form{};
  // If it is only assumed, so that what follows can still be proved.
  Obstacle obstacle;
  // Null unless it is the same in every run.
  WeightPtr weight;

  [[nodiscard]] bool is_known() const { return !classes.empty(); }
};

class Correspondence {
 public:
  Correspondence(Forms& first, tensor::Graph second, Inquiry& shared);

  Counterpart& operator[](tensor::ValueId id) { return counterparts[index_of(id)]; }
  const Counterpart& operator[](tensor::ValueId id) const { return counterparts[index_of(id)]; }
  // Null for an input or data.
  [[nodiscard]] const tensor::Node* producer(tensor::ValueId id) const;
  // Whether it is computed at run time and has no counterpart yet.
  [[nodiscard]] bool is_open(tensor::ValueId id) const;
  // Whether nothing in their types tells them apart.
  [[nodiscard]] bool may_equal(tensor::ValueId id, ClassId eclass) const;

  // A size that first appears in the value becomes its counterpart's.
  void settle(tensor::ValueId id, ClassId eclass, Counterpart::Ground ground);
  void adopt_sizes(const Substitution& learned);

  // At all valid sizes. Bodies are not compared.
  bool same_operator(const tensor::Op& a, const tensor::Op& b);
  // Whether the value is the e-class, as an operand of a node that computes `reader`.
  bool agrees(tensor::ValueId id, ClassId eclass, ClassId reader);
  // Of a constant.
  const std::optional<Agreement>& agreement_of(tensor::ValueId id, ClassId eclass);
  [[nodiscard]] bool is_exact(const Agreement& agreement, ClassId eclass) const;
  // Whether constants that agree so count as equal on the way to `reader`.
  [[nodiscard]] bool accepts(const Agreement& agreement, ClassId eclass, ClassId reader) const;

  Forms& forms;
  Inquiry& inquiry;
  // The second graph. Its own sizes give way to the first's as they turn out to be the same.
  tensor::Graph graph;
  Substitution sizes;
  // By value.
  std::vector<std::uint32_t> producers;
  std::vector<Counterpart> counterparts;
  // The constants that stand for computed ones of the first graph.
  std::map<tensor::ValueId, Agreement> folded;
  // The positions of the nodes that the prover has shown to be valid.
  std::set<std::uint32_t> proved_nodes;

 private:
  bool same_terms(const Terms& a, const Terms& b);

  std::map<std::pair<tensor::ValueId, ClassId>, std::optional<Agreement>> agreements_;
};

}  // namespace onnxsat::verify
