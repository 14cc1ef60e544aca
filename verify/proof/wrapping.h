#pragma once

// Integer arithmetic as a machine does it. A wrapped number is a call of "to_<type>".

#include <map>
#include <string>

#include "tensor/operator.h"
#include "verify/smt/formula.h"

namespace onnxsat::verify {

// Of the tensors that a formula reads, by name.
using ElementTypes = std::map<std::string, tensor::ElementType>;

// Whether the operator's formula may leave the range of its result's type.
bool may_wrap(const tensor::Op& op, tensor::ElementType result);

// What a type makes of a whole number. An int64 that comes from sizes alone is taken to fit.
Term wrapped(Term number, tensor::ElementType type, const ElementTypes& tensors);

// That a type holds the number.
Term fits(Term number, tensor::ElementType type);

}  // namespace onnxsat::verify
