#pragma once

// Runs a variant of a rule. The optimizer and the prover both use this one interpreter, so what is
// proved is what fires: they differ only in where the left side's tensors come from (a match, or
// fresh symbols) and in what is known about constants.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rules/language/variant.h"
#include "rules/values/demand.h"
#include "tensor/graph.h"

namespace onnxsat::rules {

using Value = std::variant<tensor::Term, tensor::Terms, std::string, tensor::ValueId>;

// Thrown where an expression has no value, such as at an index past a list. The rule does not
// apply.
struct DoesNotApply {};

// Thrown when `build` has added a node that can never be valid.
struct InvalidNode {
  tensor::ValueId output;
};

// Goes through every sequence of choices of a procedure that is run again for each.
class Chooser {
 public:
  // A number below `count`.
  int choose(int count);
  // Moves on to the next sequence; false after the last.
  bool next();

 private:
  struct Choice {
    int taken;
    int count;
  };
  std::vector<Choice> choices_;
  std::size_t position_ = 0;
};

// What is known about the tensors of the left side, beyond their types.
class Knowledge {
 public:
  virtual ~Knowledge() = default;
  virtual tensor::Term is_constant(tensor::ValueId id) = 0;
  virtual tensor::Term is_finite(tensor::ValueId id) = 0;
  // Whether it is finite in each item of a batch, unless a whole token of `projection` is not.
  virtual tensor::Term is_finite_with(tensor::ValueId id, tensor::ValueId /*projection*/) {
    return is_finite(id);
  }
  // Whether the last axis holds the same half twice.
  virtual tensor::Term is_doubled(tensor::ValueId id) = 0;
  // Of a step that is marked uniform.
  virtual tensor::Term value(tensor::ValueId id) = 0;
  // Whether `predicate`, over tensor::any_element(), holds throughout.
  virtual tensor::Term holds_everywhere(tensor::ValueId id, tensor::Term predicate) = 0;
  virtual tensor::Term near(tensor::Term actual, tensor::Term expected) = 0;
  // Whether the model itself has this value. Only `prefer` asks.
  virtual bool is_original(tensor::ValueId /*id*/) { return true; }
  // Whether the model goes on to scale or shift it by constants. Only `prefer` asks.
  virtual bool is_rescaled(tensor::ValueId /*id*/) { return false; }
  // Only `safe` asks these two.
  virtual Contents contents(tensor::ValueId /*id*/) { return {}; }
  virtual Demand demand(tensor::ValueId /*id*/) { return Demand::everything(); }
  // A number from the target's profile. A proof holds for any.
  virtual tensor::Term threshold(const std::string& name) {
    return tensor::dimension("threshold(" + name + ")");
  }
  // A size at the typical inputs. A proof holds for any.
  virtual tensor::Term typical(tensor::Term size) {
    return size.as_integer() ? size : threshold("typical " + to_string(size));
  }
};

class Interpreter {
 public:
  using Binding = std::pair<std::string_view, Value>;

  Interpreter(const Rule& run_rule, Knowledge& known, Chooser& choices)
      : rule(run_rule), knowledge(known), chooser(choices) {}

  // The name must outlive this.
  void bind(std::string_view name, Value value) { bindings_.emplace_back(name, std::move(value)); }
  [[nodiscard]] const Value* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Binding>& bindings() const { return bindings_; }
  // Whether this is a name that a pattern would bind.
  [[nodiscard]] bool is_open(const Expr& expr) const;

  Value evaluate(const Expr& expr);
  tensor::Term number(const Expr& expr);
  tensor::Terms list(const Expr& expr);
  tensor::ValueId tensor_of(const Expr& expr, std::optional<tensor::ElementType> scalar_type = {});
  // An attribute's value, as a node stores it.
  tensor::AttributeValue attribute(const Expr& expr, const tensor::AttributeSpec& spec);
  // A constant of any shape with one value throughout.
  tensor::ValueId filled(tensor::ElementType type, tensor::Shape shape, tensor::Term value);
  // Throws InvalidNode.
  tensor::ValueId add_node(tensor::Op op, std::vector<tensor::ValueId> operands);

  // These add to `conditions`, and return false if one is plainly false.
  bool require(tensor::Term condition);
  bool unify(const Expr& pattern, const Value& value);
  bool unify_attribute(const Expr& pattern, const tensor::AttributeValue& value);
  // Runs `let` and `where`.
  bool check_guards(const Variant& variant);
  // True only if all of `safe` are plainly true.
  bool is_safe(const Variant& variant);
  // False only if one of `prefer` is plainly false.
  bool is_preferred(const Variant& variant);
  // The new form of each of the variant's roots.
  std::vector<tensor::ValueId> build(const Variant& variant);

  [[noreturn]] void fail(const Expr& expr, std::string_view cause) const;

  const Rule& rule;
  Knowledge& knowledge;
  Chooser& chooser;
  // Holds the left side's tensors, and the nodes that are built.
  tensor::Graph graph;
  // The one element type of the data that the left side reads.
  tensor::ElementType element = tensor::ElementType::undefined;
  tensor::Terms conditions;

 private:
  tensor::Term condition(const Expr& expr);
  Value indexed(const Expr& expr);
  Value node(const Expr& expr);
  bool unify_list(const Expr& pattern, const tensor::Terms& terms);

  std::vector<Binding> bindings_;
};

// i0 to i5, pi, inf and the names of element types.
std::optional<tensor::Term> predefined(std::string_view name);

// The functions and operators of the language, in functions.cpp.
const std::vector<std::string>& function_names();
Value call_function(Interpreter& interpreter, const Expr& call);

}  // namespace onnxsat::rules
