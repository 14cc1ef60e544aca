#pragma once

// Finds where the operators of a rule's left side occur, with the engine's compiled patterns.

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "egraph/pattern.h"
#include "rules/saturation/attempt.h"

namespace onnxsat::rules {

class SiteFinder {
 public:
  using Visit = std::function<void(const Variant&, const Site&)>;

  // Both must outlive this.
  SiteFinder(const TensorEGraph& graph, const Rule& rule);

  // Siblings are merged only among the e-nodes in `focus`, which is by NodeId: an e-graph holds
  // many forms of each sibling, and a merge of them all would compute each several times.
  void find(egraph::Stamp since, const std::vector<bool>& focus, const Visit& visit);
  [[nodiscard]] bool merges_siblings() const { return rule_.is_group() && collector_ == nullptr; }

 private:
  // One choice of operators and run lengths, compiled once its operators all occur.
  struct Case {
    VariantChoice choice;
    bool compiled = false;
    // For a group, that of one member.
    std::optional<Variant> variant;
    // One for each way to swap the operands of commutative operators.
    std::vector<egraph::Matcher> matchers;
    // For a group, by its number of members.
    std::map<int, std::optional<Variant>> groups;
  };
  struct Member {
    Site site;
    ClassId eclass;
    std::vector<std::uint64_t> key;
  };

  [[nodiscard]] bool can_occur(const Case& entry) const;
  void compile(Case& entry);
  void search(const Case& entry, egraph::Stamp since, const egraph::NodeFilter& filter,
              const std::function<void(const Site&)>& visit) const;
  std::vector<Member> members(const Case& entry, const egraph::NodeFilter& filter,
                              const std::function<bool(ClassId)>& wanted) const;
  void find_siblings(Case& entry, const std::vector<bool>& focus, const Visit& visit);
  void find_collected(Case& entry, const Visit& visit);
  void visit_group(Case& entry, std::span<const Member* const> group, NodeId collector,
                   const Visit& visit);
  [[nodiscard]] bool is_matchable(NodeId node) const;

  const TensorEGraph& graph_;
  const Rule& rule_;
  // In a group, the last line of the match if it is over T[*].
  const Statement* collector_ = nullptr;
  std::vector<const tensor::Operator*> named_operators_;
  std::vector<Case> cases_;
};

}  // namespace onnxsat::rules
