#pragma once

// An operator's formula at small sizes, unrolled into straight-line arithmetic on doubles. The
// search runs each on thousands of operands, which is too often to interpret a term.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "discovery/pattern.h"

namespace onnxsat::discovery {

// A tensor's elements in row-major order. A truth is 0 or 1.
using Data = std::vector<double>;

class Program {
 public:
  struct Operand {
    std::vector<std::int64_t> sizes;
    // For indices, which are fixed when it is compiled.
    const Data* indices = nullptr;
  };

  // For all elements of `result`, or for the one at the position `only`. Nothing if that is too
  // long, or needs more than arithmetic. Adds the terms that it visits to `steps`.
  static std::optional<Program> compile(const tensor::SymbolicTensor& result,
                                        std::span<const Operand> operands, const Values& values,
                                        std::optional<std::int64_t> only, std::int64_t& steps);

  void run(std::span<const double* const> operands, Data& result);
  [[nodiscard]] std::int64_t length() const {
    return std::ssize(instructions_) + std::ssize(results_);
  }

 private:
  class Compiler;

  enum class Code : std::uint8_t {
    add,
    multiply,
    min,
    max,
    inverse,
    power,
    equal,
    at_most,
    select,
    call
  };
  // Space 0 is the registers, and space i + 1 operand i.
  struct Place {
    std::uint32_t space : 4 = 0;
    std::uint32_t position : 28 = 0;
  };
  struct Instruction {
    Code code;
    // Of a call: its position in the table of functions.
    std::uint8_t function = 0;
    Place a, b, c;
    std::uint32_t to = 0;
  };

  static double execute(const Instruction& instruction, const double* const* spaces);

  std::vector<Instruction> instructions_;
  // Constants have their values from the start.
  Data registers_;
  std::vector<Place> results_;
};

}  // namespace onnxsat::discovery
