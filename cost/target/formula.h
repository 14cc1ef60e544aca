#pragma once

// The expressions in which a profile states conditions and amounts of work, such as
// "y.group == 1 and a[1] % 4 == 0" or "size(y) * ceil(a[1] / block)". See docs/targets.md.
// Every value is a number: false is 0, a text is its hash, and what is absent is NaN.

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cost/target/workload.h"

namespace onnxsat::cost {

// The numbers that formulas know by name.
struct Facts {
  double opset = 0;
  double threads = 1;
  double model_bytes = 0;
  // The rest describe one kernel; see work.h.
  double operands = 0;
  double steps = 0;
  double run = 0;
  double read = 0;
  double weights = 0;
};

// A tensor that a formula names, and the operator that computes it.
struct Subject {
  const SizedTensor* tensor = nullptr;
  const tensor::Op* op = nullptr;
};

struct Scope {
  const Workload& workload;
  Facts facts;
  std::span<const Subject> subjects;
};

struct Vocabulary {
  // The names of Scope::subjects, in order.
  std::vector<std::string> subjects;
  // Names that stand for other formulas.
  std::map<std::string, std::string> definitions;
  // The attributes of the last subject, if they are all known.
  std::vector<std::string> attributes;
  // Whether the facts about one kernel are known.
  bool kernel = false;
};

class Formula {
 public:
  // Always 1.
  Formula() = default;
  // Throws Error, with no place.
  Formula(std::string_view text, const Vocabulary& vocabulary);

  [[nodiscard]] double operator()(const Scope& scope) const;
  [[nodiscard]] bool holds(const Scope& scope) const;

 private:
  enum class Kind : std::uint8_t { number, fact, function, property, attribute };
  struct Node {
    Kind kind = Kind::number;
    double number = 0;
    // Which fact, function or property.
    std::size_t entry = 0;
    std::vector<std::size_t> subjects;
    std::vector<std::size_t> arguments;
    std::string attribute;
  };
  class Parser;

  [[nodiscard]] double value_of(std::size_t position, const Scope& scope) const;

  // The root is last.
  std::vector<Node> nodes_;
};

// Splits a formula or a pattern into names, numbers, 'texts' and signs.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { next(); }

  // Empty at the end.
  [[nodiscard]] std::string_view peek() const { return token_; }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string name();
  void expect_end() const;
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  [[noreturn]] void fail_expecting(std::string_view what) const;

  std::string_view text_;
  std::string_view token_;
  std::size_t position_ = 0;
};

}  // namespace onnxsat::cost
