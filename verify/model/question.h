#pragma once

// The claim that a cut of the second graph computes one of the first graph's values.

#include "verify/model/cut.h"

namespace onnxsat::verify {

struct Question {
  // What the sides read from outside is an input, and so are the weights.
  tensor::Claim claim;
  // The names of the inputs that hold no NaN or infinity.
  std::vector<std::string> finite;
  // The weights that stand for some of the first model's.
  std::vector<std::pair<tensor::ValueId, Agreement>> shared_weights;
};

// Nothing if the e-class has no short form over what the cut reads.
std::optional<Question> question_on(const Correspondence& known, const Cut& cut, ClassId eclass);

}  // namespace onnxsat::verify
