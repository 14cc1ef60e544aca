#pragma once

// The infix expressions of rules, of a profile's formulas and of --assume, by precedence climbing.
// Each language brings its own words, operands and errors, and may leave signs out.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace onnxsat::io {

// From the loosest to the tightest.
enum class Binding : std::uint8_t { disjunction, conjunction, comparison, sum, product, operand };

struct InfixSign {
  std::string_view spelling;
  Binding binding;
};

// A sign comes before those that it starts with.
inline constexpr auto kInfixSigns = std::to_array<InfixSign>({{"or", Binding::disjunction},
                                                              {"and", Binding::conjunction},
                                                              {"==", Binding::comparison},
                                                              {"!=", Binding::comparison},
                                                              {"<=", Binding::comparison},
                                                              {">=", Binding::comparison},
                                                              {"<", Binding::comparison},
                                                              {">", Binding::comparison},
                                                              {"+", Binding::sum},
                                                              {"-", Binding::sum},
                                                              {"*", Binding::product},
                                                              {"//", Binding::product},
                                                              {"/", Binding::product},
                                                              {"%", Binding::product}});

template <typename Value>
class InfixParser {
 public:
  // Expressions may nest `room` deep.
  explicit InfixParser(int room) : room_(room) {}
  virtual ~InfixParser() = default;

 protected:
  // Reads on until a sign that binds more loosely than `loosest`. All signs group to the left.
  Value expression(Binding loosest = Binding::disjunction) {
    if (--room_ < 0) fail_as_too_deep();
    Value left = signed_operand();
    for (auto sign = kInfixSigns.begin(); sign != kInfixSigns.end();) {
      const std::size_t place = offset();
      if (sign->binding < loosest || !take_infix(sign->spelling, left)) {
        ++sign;
        continue;
      }
      Value right = expression(Binding(std::to_underlying(sign->binding) + 1));
      left = combine(sign->spelling, std::move(left), std::move(right), place);
      sign = kInfixSigns.begin();
    }
    ++room_;
    return left;
  }

  [[nodiscard]] int room() const { return room_; }

 private:
  Value signed_operand() {
    const std::size_t place = offset();
    if (accept("not")) return negate("not", expression(Binding::comparison), place);
    if (accept("-")) return negate("-", expression(Binding::operand), place);
    return operand();
  }

  // Passes over the next word or sign, if it is this one.
  virtual bool accept(std::string_view spelling) = 0;
  // The same for a sign that would follow `left`.
  virtual bool take_infix(std::string_view sign, const Value& left) = 0;
  // A number, a name, a call or something in parentheses.
  virtual Value operand() = 0;
  virtual Value combine(std::string_view sign, Value left, Value right, std::size_t place) = 0;
  // `sign` is "not" or "-".
  virtual Value negate(std::string_view sign, Value value, std::size_t place) = 0;
  virtual void fail_as_too_deep() const = 0;
  // Where the next word starts, for a language that keeps places.
  [[nodiscard]] virtual std::size_t offset() const { return 0; }

  int room_;
};

}  // namespace onnxsat::io
