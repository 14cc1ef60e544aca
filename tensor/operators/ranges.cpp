// Ranges that several entries share.

#include "tensor/operators/call.h"

namespace onnxsat::tensor {

RealRange anything(const Op& /*op*/, Traits::Operands /*operands*/) { return {}; }

RealRange not_negative(const Op& /*op*/, Traits::Operands /*operands*/) { return {0, HUGE_VAL}; }

RealRange zero_to_one(const Op& /*op*/, Traits::Operands /*operands*/) { return {0, 1}; }

RealRange within_operands(const Op& /*op*/, Traits::Operands operands) { return operands[0]; }

RealRange keeps_sign(const Op& /*op*/, Traits::Operands operands) {
  return {operands[0].least >= 0 ? 0 : -HUGE_VAL, operands[0].greatest <= 0 ? 0 : HUGE_VAL};
}

}  // namespace onnxsat::tensor
