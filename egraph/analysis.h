#pragma once

#include <vector>

#include "egraph/egraph.h"

namespace onnxsat::egraph {

// Which of two joined values differs from their join.
struct Joined {
  bool into_changed = false;
  bool from_changed = false;
};

// An e-class analysis: a fact for each class, from a semilattice of finite height. The client
// stores the facts by canonical ClassId; TypedAnalysis does that for it.
class Analysis {
 public:
  virtual ~Analysis() = default;

  // Sets the fact of first_class(node). Runs inside EGraph::add, for a new node.
  virtual void on_add(const EGraph& graph, NodeId node) = 0;

  // A child of `node` has changed: joins the node's fact into its class's, and returns whether that
  // changed. Runs inside EGraph::rebuild.
  virtual bool on_child_change(const EGraph& graph, NodeId node) = 0;

  // Joins the fact of `from` into that of `into`, just before they become one class.
  virtual Joined on_merge(ClassId into, ClassId from) = 0;

  // Runs inside EGraph::rebuild for each class that is new, was merged or has a new fact. It may
  // add, merge and touch, and must do nothing more when it is run again.
  virtual void modify(EGraph& /*graph*/, ClassId /*eclass*/) {}
};

// An analysis that keeps one `Fact` for each class: implement make, join and perhaps modify.
template <typename Fact>
class TypedAnalysis : public Analysis {
 public:
  // The fact of one node, from those of its children.
  virtual Fact make(const EGraph& graph, NodeId node) = 0;
  virtual Joined join(Fact& into, const Fact& from) = 0;

  // The reference lasts until the next add. Whoever writes through it calls EGraph::touch.
  [[nodiscard]] Fact& fact(const EGraph& graph, ClassId eclass) {
    return cells_[index(graph.find(eclass))].fact;
  }
  [[nodiscard]] const Fact& fact(const EGraph& graph, ClassId eclass) const {
    return cells_[index(graph.find(eclass))].fact;
  }

 private:
  void on_add(const EGraph& graph, NodeId node) final { cells_.push_back({make(graph, node)}); }

  bool on_child_change(const EGraph& graph, NodeId node) final {
    const Fact made = make(graph, node);
    return join(fact(graph, first_class(node)), made).into_changed;
  }

  Joined on_merge(ClassId into, ClassId from) final {
    return join(cells_[index(into)].fact, cells_[index(from)].fact);
  }

  struct Cell {  // Keeps a Fact of bool out of std::vector<bool>.
    Fact fact;
  };
  std::vector<Cell> cells_;
};

}  // namespace onnxsat::egraph
