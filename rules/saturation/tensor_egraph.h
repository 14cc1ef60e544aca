#pragma once

// A graph in an e-graph: the engine's numbers as operators, and what is known about each e-class.

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "egraph/analysis.h"
#include "egraph/egraph.h"
#include "rules/values/analysis.h"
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
};

struct Fact {
  tensor::TensorType type;
  // For the tuple of an opaque operator with several outputs.
  std::vector<tensor::TensorType> parts;
  std::optional<Constant> constant;
  Contents contents;
  Demand demand;
  // It is the float side of a quantized kernel, whose readers must stay as they are.
  bool dequantized = false;
  bool is_output = false;
  // The needs, of Demand's, that one of its forms does not meet, since nothing had them then.
  unsigned forgone = 0;
  // One of those arose later, so that only the model's own form may be used.
  bool spoiled = false;
};

// What the forms are for.
enum class Purpose : std::uint8_t {
  running,
  // To find among them the form that some tool chose. There is no target, so a rule builds what it
  // would for any, however that rounds, and each small constant remembers how it was computed.
  proving,
};

struct Recipe {
  tensor::Op op;
  std::vector<ClassId> operands;
};

// What rules may ask beyond the graph itself.
struct Circumstances {
  // Nothing for a model's main graph.
  std::optional<Surroundings> surroundings;
  // The target's, by name.
  std::map<std::string, double> thresholds;
  // Of the dynamic dimensions, by name.
  std::map<std::string, std::int64_t> typical_sizes;
  Purpose purpose = Purpose::running;
};

class TensorEGraph : private egraph::Analysis {
 public:
  // What an e-node is, if it is not a modelled operator.
  enum Special : egraph::Op { kInput, kData, kAbsent, kOpaque, kProjection, kFirstModelled };
  static egraph::Op code_of(const tensor::Operator& definition);

  // `graph` is in normal form and must outlive this. `foldable` says, by value, which of its
  // constant expressions may be stored as constants.
  TensorEGraph(const tensor::Graph& graph, const std::vector<bool>& foldable,
               egraph::Recording recording = egraph::Recording::kOff,
               Circumstances circumstances = {});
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
  // Those of an e-class that is no constant from which a selection may choose, the oldest first.
  [[nodiscard]] std::vector<NodeId> usable_nodes(ClassId eclass) const;
  [[nodiscard]] bool contains(const tensor::Operator& definition) const;

  // Adds a modelled operator that is computed at run time, or whose operands are all constants.
  egraph::Added add(tensor::Op op, std::span<const ClassId> operands, tensor::TensorType type);
  ClassId add_data(tensor::Tensor data, int depth = 0);
  // The same for data that was computed from other constants.
  ClassId add_data(tensor::Tensor data, int depth, Recipe recipe);
  // Null unless the purpose is a proof, and a rule was the first to make this data.
  [[nodiscard]] const Recipe* recipe(NodeId data) const;
  // The operands as the value analysis takes them.
  [[nodiscard]] std::vector<Operand> describe(std::span<const ClassId> operands) const;
  // Notes that a form which does not meet these needs is about to join the e-class.
  void forgo(ClassId eclass, unsigned needs) {
    facts_[index(engine_.find(eclass))].forgone |= needs;
  }
  // Asks more of an e-class. pass_on_demands() then asks it of what its forms read, and does so for
  // what merges have brought together.
  void ask(ClassId eclass, const Demand& demand);
  void pass_on_demands();
  // For an e-class that a rule has just made, whose operands the rule asks itself.
  void ask_of_new(ClassId eclass, const Demand& demand);
  [[nodiscard]] const std::map<std::string, double>& thresholds() const { return thresholds_; }
  [[nodiscard]] const auto& typical_sizes() const { return typical_sizes_; }
  [[nodiscard]] Purpose purpose() const { return purpose_; }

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
  [[nodiscard]] bool is_dequantized(NodeId node) const;
  ClassId add_data(tensor::Tensor data, int depth, const Contents& contents);
  void raise(Fact& fact, ClassId eclass, const Demand& demand);

  [[nodiscard]] Fact source_fact(tensor::ValueId value) const;
  ClassId load_value(tensor::ValueId value);
  void load_node(const tensor::Node& node, const std::vector<bool>& foldable);
  void record_origin(const egraph::Added& added, Origin origin);
  void collect_size_facts();

  const tensor::Graph& source_;
  std::map<std::string, double> thresholds_;
  std::map<std::string, std::int64_t> typical_sizes_;
  Purpose purpose_;
  std::unordered_map<NodeId, Recipe> recipes_;
  // Of the source, while it is loaded.
  std::optional<ValueAnalysis> analysis_;
  // The needs that e-classes have gained, and not yet passed on.
  std::vector<std::pair<ClassId, unsigned>> gained_needs_;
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
  egraph::EGraph engine_;
};

}  // namespace onnxsat::rules
