#pragma once

// Decides whether one model can replace another, whatever their size.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rules/language/rule.h"
#include "verify/numeric/trials.h"
#include "verify/proof/pair.h"

namespace onnxsat::verify {

struct ModelOptions : PairOptions {
  // For the runs, which find differences and suggest which tensors are equal.
  InputHints hints;
  // Proved rules, beside the built-in ones.
  std::span<const rules::Rule> rules;
  // In seconds by the clock.
  std::optional<double> time_limit;
  // Whether to go on to the regions once the outputs have been seen to differ.
  bool locates = false;
};

// A connected part of a graph that the second model computes otherwise than the first.
struct ChangedRegion {
  // In normal form and without weights. Their inputs are what they read from outside.
  tensor::Graph before;
  tensor::Graph after;
  // Refuted if the runs differ at its results, and not at what it reads.
  Verdict verdict = Verdict::proved;
  // Why it is not proved.
  std::string reason;
  // The rules that made its nodes, and whether the prover had a part in it.
  std::vector<std::string> rules;
  bool needed_prover = false;
  // The nodes in whose bodies it lies, from the outside in.
  std::vector<std::string> owners;
};

struct FoldedConstants {
  // How many of the second model's constants are computed from the first's, and how many of those
  // are not the same bit for bit.
  int count = 0;
  int rounded = 0;
  // As a share of the terms that make up an element.
  double largest_difference = 0;
};

struct ModelProof : PairProof {
  // Empty if the models were small enough to be decided whole.
  std::vector<ChangedRegion> regions;
  FoldedConstants constants;
  // Of the second model in normal form, with its bodies'.
  int nodes = 0;
  int unchanged_nodes = 0;
};

// Takes the models as read. Throws Error as prove_pair() does, and for a wrong hint.
ModelProof prove_models(tensor::Model before, tensor::Model after, const ModelOptions& options);

}  // namespace onnxsat::verify
