#pragma once

// Changes to a specimen that may turn a condition which sizes alone do not decide, such as
// const(W) or finite(X). They are guesses: the matcher says whether one worked.

#include <functional>
#include <string>
#include <vector>

#include "specimen/drawing.h"

namespace onnxsat::exporter {

// Before and after the specimen is drawn.
void twist_wishes(const rules::Expr& condition, specimen::Wishes& wishes, specimen::Random& random);
void twist_graph(const rules::Expr& condition, tensor::Graph& graph, specimen::Random& random);

struct Twist {
  // What no longer holds.
  std::string guard;
  // False if it cannot be made on this graph.
  std::function<bool(tensor::Graph&, specimen::Random&)> apply;
};
// Against the conditions that a rule has without saying so.
std::vector<Twist> general_twists(const rules::Variant& variant);

// The variables of which `safe` asks noisy().
std::vector<std::string> noisy_variables(const rules::Variant& variant);
// Computes an input by a product with weights, where its shape allows.
void make_noisy(specimen::Specimen& drawn, const std::string& name, specimen::Random& random);
// Makes biases zeros, which a model leaves out.
void drop_biases(specimen::Specimen& drawn);

}  // namespace onnxsat::exporter
