#include "verify/numeric/drawing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>

#include "io/wording.h"

namespace onnxsat::verify {
namespace {

using tensor::ElementType;
using tensor::Scalar;
using tensor::Tensor;

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::any_of(words, [&](std::string_view word) { return name.contains(word); });
}

Symbol classify(const tensor::Shape& shape, std::size_t axis) {
  const std::string& name = shape[axis].name();
  const std::string words = name.starts_with('?') ? "" : name;
  const std::size_t rank = shape.size();
  if (mentions(words, {"batch"})) return {name, Extent::batch};
  if (mentions(words, {"total"}) || (mentions(words, {"past"}) && words.contains('+'))) {
    return {name, Extent::total_length};
  }
  if (mentions(words, {"seq", "len", "time", "token", "past"})) return {name, Extent::length};
  if (mentions(words, {"height", "width"})) return {name, Extent::image_side};
  if (mentions(words, {"channel"})) return {name, Extent::channels};
  if (axis == 0) return {name, rank == 1 ? Extent::length : Extent::batch, rank == 1};
  if (rank >= 4) {
    const bool channels_last = shape.back().as_integer().value_or(INT64_MAX) <= 4;
    return {name, axis == 1 && !channels_last ? Extent::channels : Extent::image_side};
  }
  const auto layers = shape[0].as_integer();
  if (rank == 3 && axis == 1 && layers && shape[2].as_integer()) {
    return {name, *layers > 1 ? Extent::batch : Extent::length, true};
  }
  return {name, Extent::length};
}

Tensor::Sizes sizes_of(const Input& input, const Plan& plan) {
  if (!input.type.shape) return input.given ? input.given->sizes() : Tensor::Sizes(plan.rank, 3);
  Tensor::Sizes sizes;
  for (const tensor::Term size : *input.type.shape) {
    const auto found =
        size.kind() == tensor::TermKind::symbol ? plan.sizes.find(size.name()) : plan.sizes.end();
    sizes.push_back(found != plan.sizes.end() ? found->second : size.as_integer().value_or(1));
  }
  return sizes;
}

bool has_one_element(const Input& input) {
  return input.type.shape &&
         std::ranges::all_of(*input.type.shape, [](auto size) { return size == 1; });
}

// The values to try, if one value of this input steers the model.
std::vector<double> switch_values(const Input& input) {
  if (!has_one_element(input) || input.fallback) return {};
  if (input.type.element == ElementType::boolean) return {1, 0};
  std::vector<double> values = input.use.compared_with;
  if (!values.empty()) {
    const auto [least, greatest] = std::ranges::minmax(values);
    values.insert(values.end(), {greatest + 1, least - 1});
  }
  return values;
}

bool is_mask(const Input& input) {
  if (!is_plain(input.type.element) || has_one_element(input) || input.fallback) return false;
  return mentions(input.name, {"mask"});
}

// A mask by another name, or tokens from which the model makes one by looking for its pad token.
bool may_be_padded(const Input& input) {
  if (is_mask(input)) return true;
  if (has_one_element(input) || input.fallback || !input.type.shape ||
      input.type.shape->size() < 2) {
    return false;
  }
  if (input.use.is_index) return !input.use.compared_with.empty();
  const ElementType element = input.type.element;
  return element == ElementType::boolean || (is_integer(element) && bits_of(element) >= 32);
}

// Rows have padding of different lengths, and keep at least one position unless all is padding.
bool is_padding(Padding padding, std::int64_t position, std::int64_t length) {
  const std::int64_t padded = length < 2 ? 0 : 1 + (length / 3 + position / length) % (length - 1);
  if (padding == Padding::right) return position % length >= length - padded;
  if (padding == Padding::left) return position % length < padded;
  return padding == Padding::all;
}

bool may_be_hard(const Input& input) {
  return is_float(input.type.element) && !input.fallback && !input.use.steers_sizes &&
         !is_mask(input);
}

// One number of a tensor whose rows are `length` long. `key` is the same throughout the tensor.
double draw_float(Floats kind, ElementType element, std::int64_t position, std::int64_t length,
                  std::uint64_t key, Random& random) {
  // Sums of squares must fit the type.
  const double large = element == ElementType::float16 ? 8 : 32;
  switch (kind) {
    case Floats::positive:
      return random.unit();
    case Floats::negative:
      return -random.unit();
    case Floats::large:
      return large * random.normal();
    case Floats::shifted:
      return (element == ElementType::float16 ? 20 : 1000) + random.normal();
    case Floats::tiny:
      return random.normal() / (large * large);
    case Floats::flat_rows:
      return large * Random(key + position / length).normal();
    case Floats::flat_columns:
      return large * Random(key + position % length).normal();
    case Floats::zeros:
      return 0;
    default:
      return random.normal();
  }
}

// A few numbers that steer sizes are likely factors, and many are features.
double draw_mild_float(const Tensor::Sizes& sizes, Random& random) {
  const bool is_few = std::ranges::all_of(sizes, [](std::int64_t size) { return size <= 4; });
  return (is_few ? 1 : 0) + 0.1 * random.normal();
}

double count_in(const Input& input, const Plan& plan) {
  double count = 1;
  for (const std::int64_t size : sizes_of(input, plan))
    count *= std::max(static_cast<double>(size), 1.0);
  return count;
}

std::int64_t draw_integer(const Input& input, Integers kind, Random& random) {
  const ElementType element = input.type.element;
  if (kind == Integers::ones || kind == Integers::zeros) return kind == Integers::ones ? 1 : 0;
  if (element == ElementType::boolean) return random.between(0, 1);
  const bool is_signed =
      kind == Integers::any_sign && tensor::to_double(convert(std::int64_t{-1}, element)) < 0;
  if (input.use.is_index) {
    const std::int64_t bound = std::max<std::int64_t>(input.use.index_bound.value_or(2), 1);
    return random.between(is_signed ? -bound : 0, bound - 1);
  }
  const auto& constants = input.use.compared_with;
  if (!constants.empty() && random.between(0, 1) == 0) {
    const double constant = constants[random.between(0, std::ssize(constants) - 1)];
    return static_cast<std::int64_t>(std::fabs(constant) < 1e18 ? constant : 0) +
           random.between(-1, 1);
  }
  // Pixels and quantized values use their whole range. Others may be sizes, counts or divisors.
  if (bits_of(element) == 8) return random.between(1, 255);
  const std::int64_t magnitude = random.between(1, kind == Integers::any_sign ? 9 : 4);
  return is_signed && random.between(0, 1) == 0 ? -magnitude : magnitude;
}

template <typename Element>
Tensor tabulate(ElementType element, const Tensor::Sizes& sizes, const Element& at) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  // In pieces, as a Scalar is several times the size of an element.
  constexpr std::int64_t kPiece = 1 << 14;
  std::string bytes;
  for (std::int64_t start = 0; start < count; start += kPiece) {
    std::vector<Scalar> piece;
    for (std::int64_t i = start; i < std::min(count, start + kPiece); ++i) piece.push_back(at(i));
    bytes += Tensor::from_scalars(element, {std::ssize(piece)}, piece).bytes();
  }
  return Tensor::from_bytes(element, sizes, std::move(bytes));
}

// Strings, and types that have no arithmetic here.
Tensor draw_other(ElementType element, const Tensor::Sizes& sizes, Random& random) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  if (element == ElementType::string) {
    std::vector<std::string> words(count);
    for (std::string& word : words) word = std::to_string(random.between(0, 20));
    return Tensor::from_strings(sizes, std::move(words));
  }
  std::string bytes((count * bits_of(element) + 7) / 8, '\0');
  // No 8-bit float has a NaN among these.
  for (char& byte : bytes) byte = static_cast<char>(random.between(0, 0x3F));
  return Tensor::from_bytes(element, sizes, std::move(bytes));
}

Tensor draw(const Input& input, const Plan& plan, Random& random) {
  const ElementType element = input.type.element;
  const Tensor::Sizes sizes = sizes_of(input, plan);
  if (!is_plain(element)) return draw_other(element, sizes, random);
  const std::vector<double> choices = switch_values(input);
  const bool all_ones = is_mask(input);
  const bool padded = plan.padding != Padding::none && may_be_padded(input) && !sizes.empty();
  const bool holds_tokens = input.use.is_index && !all_ones;
  const std::uint64_t key = Random(random).next();
  const std::int64_t length = sizes.empty() ? 1 : sizes.back();
  return tabulate(element, sizes, [&](std::int64_t position) -> Scalar {
    if (!choices.empty()) return choices[plan.choice % choices.size()];
    if (padded && is_padding(plan.padding, position, length)) {
      return holds_tokens ? input.use.compared_with.front() : 0.0;
    }
    if (all_ones || (padded && !holds_tokens)) return 1.0;
    if (!is_float(element)) return draw_integer(input, plan.integers, random);
    if (input.use.steers_sizes) return draw_mild_float(sizes, random);
    return draw_float(plan.floats, element, position, length, key, random);
  });
}

// Near the default, which is the only hint of what the model accepts.
Tensor vary(const Tensor& fallback, const Plan& plan, Random& random) {
  const ElementType element = fallback.element();
  const bool keeps_integers = plan.integers == Integers::zeros;
  if (!is_plain(element) || (!is_float(element) && keeps_integers)) return fallback;
  return tabulate(element, fallback.sizes(), [&](std::int64_t position) -> Scalar {
    const double value = tensor::to_double(fallback.at(position));
    if (element == ElementType::boolean) return value == 0;
    if (!is_float(element)) return value > 0 ? value - 1 : value + 1;
    return (value == 0 ? 0.1 : value) * (1.05 + 0.2 * random.unit());
  });
}

bool keeps(const Input& input, const Plan& plan) {
  if (!input.given || plan.keeps_all_given) return input.given.has_value();
  return plan.keeps_given && !(is_hard(plan.floats) && may_be_hard(input)) &&
         (input.fallback || input.given->sizes() == sizes_of(input, plan)) &&
         (plan.padding == Padding::none || !may_be_padded(input));
}

}  // namespace

std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

std::int64_t Random::between(std::int64_t least, std::int64_t greatest) {
  return least +
         static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(greatest - least + 1));
}

double Random::unit() { return std::ldexp(static_cast<double>(next() >> 12) + 0.5, -52); }

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(unit()));
  return radius * std::cos(2 * std::numbers::pi * unit());
}

std::vector<Input> describe_inputs(const tensor::Graph& graph, const runtime::NamedTensors& given) {
  const std::vector<InputUse> uses = find_input_uses(graph);
  std::vector<Input> inputs;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const tensor::Value& value = graph[graph.inputs[i]];
    Input& input = inputs.emplace_back(value.name, value.type, uses[i], std::nullopt, value.data);
    if (const auto found = given.find(value.name); found != given.end())
      input.given = found->second;
  }
  return inputs;
}

std::vector<Symbol> symbols_in(const std::vector<Input>& inputs) {
  std::vector<Symbol> symbols;
  std::set<std::string> seen;
  for (const Input& input : inputs) {
    if (!input.type.shape) continue;
    const tensor::Shape& shape = *input.type.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].kind() == tensor::TermKind::symbol &&
          seen.insert(shape[axis].name()).second) {
        symbols.push_back(classify(shape, axis));
      }
    }
  }
  return symbols;
}

void add_up_totals(const std::vector<Symbol>& symbols, Sizes& sizes) {
  const auto first_length = [&](bool is_past) -> std::int64_t {
    const auto found = std::ranges::find_if(symbols, [&](const Symbol& symbol) {
      return symbol.extent == Extent::length && mentions(symbol.name, {"past"}) == is_past;
    });
    return found != symbols.end() ? sizes.at(found->name) : is_past ? 0 : 1;
  };
  for (const Symbol& symbol : symbols) {
    if (symbol.extent == Extent::total_length)
      sizes[symbol.name] = first_length(true) + first_length(false);
  }
}

int count_choices(const std::vector<Input>& inputs) {
  std::size_t most = 1;
  for (const Input& input : inputs) most = std::max(most, switch_values(input).size());
  return static_cast<int>(most);
}

bool has_padding(const std::vector<Input>& inputs) {
  return std::ranges::any_of(inputs, may_be_padded);
}

bool takes_hard_data(const std::vector<Input>& inputs) {
  return std::ranges::any_of(inputs, may_be_hard);
}

bool is_given(const std::vector<Input>& inputs, const Plan& plan) {
  return !plan.overrides_defaults && std::ranges::all_of(inputs, [&](const Input& input) {
    return input.fallback || keeps(input, plan);
  });
}

double growth(const std::vector<Input>& inputs, const Plan& from, const Plan& to) {
  double most = inputs.empty() ? 1 : 0;
  for (const Input& input : inputs)
    most = std::max(most, count_in(input, to) / count_in(input, from));
  return most;
}

double count_elements(const std::vector<Input>& inputs, const Plan& plan) {
  double total = 0;
  for (const Input& input : inputs) {
    if (!input.fallback && !keeps(input, plan)) total += count_in(input, plan);
  }
  return total;
}

runtime::NamedTensors draw_inputs(const std::vector<Input>& inputs, const Plan& plan,
                                  std::uint64_t seed) {
  Random random(Random(seed).next());
  runtime::NamedTensors tensors;
  int switches = 0;
  for (const Input& input : inputs) {
    if (input.given && keeps(input, plan) && !(input.fallback && plan.overrides_defaults)) {
      tensors[input.name] = *input.given;
    } else if (!input.fallback) {
      // Once each switch has had its values, later choices mix them.
      Plan own = plan;
      if (plan.choice >= count_choices({input}) && !switch_values(input).empty())
        own.choice >>= switches++ % 3;
      tensors[input.name] = draw(input, own, random);
    } else if (plan.overrides_defaults) {
      tensors[input.name] = vary(*input.fallback, plan, random);
    }
  }
  return tensors;
}

std::string describe(const std::vector<Input>& inputs, const Plan& plan) {
  std::vector<std::string> details;
  for (const Symbol& symbol : symbols_in(inputs)) {
    details.push_back(
        fmt::format("{}={}", io::printable(symbol.spelling()), plan.sizes.at(symbol.name)));
  }
  constexpr std::array kPaddings{"", "right padding", "left padding", "an all-zero mask"};
  if (plan.padding != Padding::none)
    details.emplace_back(kPaddings.at(static_cast<std::size_t>(plan.padding)));
  constexpr std::array kHardData{"large values",  "a large mean",     "tiny values",
                                 "constant rows", "constant columns", "all zeros"};
  if (is_hard(plan.floats))
    details.emplace_back(
        kHardData.at(static_cast<int>(plan.floats) - static_cast<int>(Floats::large)));
  if (plan.overrides_defaults) details.emplace_back("the defaults overridden");
  const bool has_given =
      std::ranges::any_of(inputs, [&](const Input& input) { return keeps(input, plan); });
  const char* given = is_given(inputs, plan) ? "the given" : "given and random";
  return fmt::format("{} inputs{}{}", has_given ? given : "random", details.empty() ? "" : " with ",
                     fmt::join(details, ", "));
}

}  // namespace onnxsat::verify
