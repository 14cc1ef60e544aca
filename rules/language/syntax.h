#pragma once

// The syntax tree of a rule, which the matcher and the prover both read. See docs/rules.md.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace onnxsat::rules {

struct Expr {
  enum class Kind : std::uint8_t {
    integer,
    real,
    text,  // `name` holds it
    name,
    list,       // [args]
    call,       // a function, or an operator such as "+", of args
    node,       // Name<attributes>(args)
    attribute,  // name=args[0]
    spread,     // args[0]...
    index,      // args[0][args[1]]
    range,      // args[0][args[1]:args[2]], where the last may be absent
    star,       // the * of W[*]
  };

  Kind kind = Kind::name;
  std::string name;
  std::vector<Expr> args;
  // Where it starts in its file.
  std::size_t offset = 0;
  std::int64_t integer = 0;
  double real = 0;
  std::vector<Expr> attributes;
  // Empty, or the list after the colon in `X: [M, K]`.
  std::vector<Expr> shape;
};

struct Statement {
  // The j of `each j:`, if any.
  std::string each;
  // Unused in `where`, `safe` and `prefer`.
  Expr target;
  Expr value;
  // The N of `each j < N:`, which repeats a statement of `build` whatever the match.
  int repeats = 0;
};

}  // namespace onnxsat::rules
