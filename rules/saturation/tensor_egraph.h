#pragma once

// A graph in an e-graph: the engine's numbers as operators, and what is known about each e-class.

#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "egraph/analysis.h"
#include "egraph/egraph.h"
#include "tensor/graph.h"
#include "tensor/operator.h"

namespace onnxsat::rules {

using egraph::ClassId;
using egraph::NodeId;

// A value that is known before the model runs. It stays an expression until it is extracted.
struct Constant {
  // Its operands became constants before it did, so these never form a cycle.
  NodeId definition{};
  std::uint32_t age = 0;
  // How many operators rules have stacked on the model's own weights to make it.
  int depth = 0;
  std::optional<tensor::Tensor> data;
  std::optional<tensor::Scalar> uniform;
  // A bound on the magnitude of its elements, where that is cheap to know.
  std::optional<double> largest;
};

struct Fact {
  tensor::TensorType type;
  // For the tuple of an opaque operator with several outputs.
  std::vector<tensor::TensorType> parts;
  std::optional<Constant> constant;
  // An infinity or a NaN among the model's constants may reach it.
  bool may_be_nonfinite = false;
  // It is the float side of a quantized kernel, whose readers must stay as they are.
  bool dequantized = false;
  // It reaches a Floor, a Cast to an integer or the like, which would magnify a change in rounding.
  bool rounding_matters = false;
};

class TensorEGraph : private egraph::Analysis {
 public:
  // What an e-node is, if it is not a modelled operator.
  enum Special : egraph::Op { kInput, kData, kAbsent, kOpaque, kProjection, kFirstModelled };
  static egraph::Op code_of(const tensor::Operator& definition);

  // `graph` is in normal form and must outlive this. `foldable` says, by value, which of its
  // constant expressions may be stored as constants.
  TensorEGraph(const tensor::Graph& graph, const std::vector<bool>& foldable,
               egraph::Recording recording = egraph::Recording::kOff);
  TensorEGraph(const TensorEGraph&) = delete;
  TensorEGraph& operator=(const TensorEGraph&) = delete;
  ~TensorEGraph() override = default;

  [[nodiscard]] egraph::EGraph& engine() { return engine_; }
  [[nodiscard]] const egraph::EGraph& engine() const { return engine_; }
  // The reference lasts as long as the e-graph.
  [[nodiscard]] const Fact& fact(ClassId eclass) const {
    return facts_[index(engine_.find(eclass))];
  }
  // Null for an input, data, an absent operand and a projection.
  [[nodiscard]] const tensor::Op* op(NodeId node) const;
  [[nodiscard]] std::vector<ClassId> operands(NodeId node) const;
  [[nodiscard]] bool contains(const tensor::Operator& definition) const;

  // Adds a modelled operator that is computed at run time, or whose operands are all constants.
  egraph::Added add(tensor::Op op, std::span<const ClassId> operands, tensor::TensorType type);
  ClassId add_data(tensor::Tensor data, int depth = 0);

  [[nodiscard]] const tensor::Graph& source() const { return source_; }
  // The source's nodes have the first ids.
  [[nodiscard]] bool is_original(NodeId node) const { return index(node) < origins_.size(); }
  [[nodiscard]] bool is_original(ClassId eclass) const {
    return is_original(engine_.oldest_node(eclass));
  }
  // The source's node and value that an original e-node stands for, if any.
  struct Origin {
    const tensor::Node* node = nullptr;
    tensor::ValueId value = tensor::kAbsent;
  };
  [[nodiscard]] Origin origin(NodeId node) const {
    return is_original(node) ? origins_[index(node)] : Origin();
  }
  // The e-class of a value of the source that is in use.
  [[nodiscard]] ClassId class_of(tensor::ValueId value) const {
    return engine_.find(*loaded_[index_of(value)]);
  }
  // What the source's being valid says about its sizes.
  [[nodiscard]] const tensor::Terms& size_facts() const { return size_facts_; }

 private:
  void on_add(const egraph::EGraph& graph, NodeId node) override;
  bool on_child_change(const egraph::EGraph& graph, NodeId node) override;
  egraph::Joined on_merge(ClassId into, ClassId from) override;

  egraph::Added insert(egraph::Op code, egraph::Payload payload, std::span<const ClassId> operands,
                       Fact fact);
  egraph::Payload intern(const tensor::Op& op);
  std::optional<Constant> as_constant(NodeId node);
  void inherit(NodeId node, Fact& fact) const;

  ClassId load_value(tensor::ValueId value);
  void load_node(const tensor::Node& node, const std::vector<bool>& foldable);
  void record_origin(const egraph::Added& added, Origin origin);
  void mark_where_rounding_matters();
  void collect_size_facts();

  const tensor::Graph& source_;
  std::deque<Fact> facts_;
  std::deque<tensor::Op> ops_;
  std::unordered_multimap<std::uint64_t, egraph::Payload> ops_by_hash_;
  std::vector<tensor::Tensor> tensors_;
  std::unordered_multimap<std::uint64_t, egraph::Payload> tensors_by_hash_;
  std::vector<bool> present_;
  // By node: whether it may become a constant.
  std::vector<bool> may_fold_;
  std::vector<Origin> origins_;
  std::vector<std::optional<ClassId>> loaded_;
  tensor::Terms size_facts_;
  std::uint32_t constants_made_ = 0;
  // What on_add gives the node that is being inserted.
  Fact pending_;
  bool pending_may_fold_ = true;
  bool loading_ = true;
  egraph::EGraph engine_;
};

}  // namespace onnxsat::rules
