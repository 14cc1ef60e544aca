#pragma once

// Draws the inputs of one trial. The same plan always gives the same inputs.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/session.h"
#include "verify/numeric/input_uses.h"

namespace onnxsat::verify {

// By the name() of a symbol.
using Sizes = std::map<std::string, std::int64_t>;

struct Input {
  std::string name;
  tensor::TensorType type;
  InputUse use;
  // From --inputs.
  std::optional<tensor::Tensor> given;
  // What the model uses if it is not fed.
  std::optional<tensor::Tensor> fallback;
};
std::vector<Input> describe_inputs(const tensor::Graph& graph, const runtime::NamedTensors& given);

// What a dynamic dimension seems to stand for, by its name and its place.
enum class Extent : std::uint8_t { batch, length, image_side, channels, total_length };
struct Symbol {
  std::string name;
  Extent extent;
  // A length that may be a batch size as well, as the middle one of [1, ?, 64] in a recurrent
  // state.
  bool may_be_batch = false;

  // As --dim spells it.
  [[nodiscard]] std::string spelling() const {
    return name.starts_with('?') ? name.substr(1) : name;
  }
};
// In order of first use.
std::vector<Symbol> symbols_in(const std::vector<Input>& inputs);
// Makes each total length, as of a decoder's mask, the sum of the past and the present one.
void add_up_totals(const std::vector<Symbol>& symbols, Sizes& sizes);

enum class Floats : std::uint8_t {
  normal,
  positive,
  negative,
  // Hard data.
  large,
  shifted,
  tiny,
  flat_rows,
  flat_columns,
  zeros
};
constexpr bool is_hard(Floats floats) { return floats >= Floats::large; }
enum class Integers : std::uint8_t { positive, any_sign, ones, zeros };
enum class Padding : std::uint8_t { none, right, left, all };

struct Plan {
  Sizes sizes;
  Floats floats = Floats::normal;
  Integers integers = Integers::positive;
  Padding padding = Padding::none;
  // Which value a switch takes: a flag, or a number that is compared with constants.
  int choice = 0;
  // Of inputs that declare none.
  int rank = 2;
  // Whether to use the given inputs that have these sizes.
  bool keeps_given = false;
  // Whether to use them all, even if two sizes of one name differ in them.
  bool keeps_all_given = false;
  bool overrides_defaults = false;
};

// How many choices it takes to try every switch every way.
int count_choices(const std::vector<Input>& inputs);
bool has_padding(const std::vector<Input>& inputs);
// Whether any input would hold hard data.
bool takes_hard_data(const std::vector<Input>& inputs);
// Whether every input that needs a value gets the given one.
bool is_given(const std::vector<Input>& inputs, const Plan& plan);
// How many times as large as in `from` the input that grows most is.
double growth(const std::vector<Input>& inputs, const Plan& from, const Plan& to);
// Of the inputs that are drawn. As a double, since it may be absurd.
double count_elements(const std::vector<Input>& inputs, const Plan& plan);

runtime::NamedTensors draw_inputs(const std::vector<Input>& inputs, const Plan& plan,
                                  std::uint64_t seed);
// "random inputs with batch=3 and left padding".
std::string describe(const std::vector<Input>& inputs, const Plan& plan);

// SplitMix64. The standard library's distributions differ between implementations.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::uint64_t next();
  // Both ends included.
  std::int64_t between(std::int64_t least, std::int64_t greatest);
  // Above 0 and below 1.
  double unit();
  double normal();

 private:
  std::uint64_t state_;
};

}  // namespace onnxsat::verify
