#include "io/infix.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

namespace onnxsat::io {
namespace {

// Operands are single letters, and the result has every pair of parentheses.
class Bracketer : InfixParser<std::string> {
 public:
  explicit Bracketer(std::string_view text) : InfixParser(8), rest_(text) {}
  std::string read() { return expression(); }

 private:
  bool accept(std::string_view spelling) override {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(spelling)) return false;
    rest_.remove_prefix(spelling.size());
    return true;
  }
  bool take_infix(std::string_view sign, const std::string& /*left*/) override {
    return accept(sign);
  }
  std::string operand() override {
    const std::string letter(rest_.substr(0, 1));
    rest_.remove_prefix(1);
    return letter;
  }
  std::string combine(std::string_view sign, std::string left, std::string right,
                      std::size_t /*place*/) override {
    return "(" + left + " " + std::string(sign) + " " + right + ")";
  }
  std::string negate(std::string_view sign, std::string value, std::size_t /*place*/) override {
    return "(" + std::string(sign) + " " + value + ")";
  }
  void fail_as_too_deep() const override { throw std::length_error("too deep"); }

  std::string_view rest_;
};

TEST(Infix, BindsByPrecedenceAndToTheLeft) {
  EXPECT_EQ(Bracketer("x - y - z * w // v").read(), "((x - y) - ((z * w) // v))");
  EXPECT_EQ(Bracketer("-x * y <= z or not x == y and z").read(),
            "((((- x) * y) <= z) or ((not (x == y)) and z))");
}

TEST(Infix, BoundsNestingButNotChains) {
  EXPECT_THROW(Bracketer("---------x").read(), std::length_error);
  EXPECT_NO_THROW(Bracketer("x+x+x+x+x+x+x+x+x+x+x+x").read());
}

}  // namespace
}  // namespace onnxsat::io
