#include "verify/numeric/assumed_sizes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <ranges>
#include <unordered_map>

#include "frontend/normalize.h"
#include "io/error.h"
#include "io/wording.h"
#include "tensor/likely_size.h"
#include "verify/proof/assumption.h"
#include "verify/smt/solver.h"

namespace onnxsat::verify {
namespace {

using SizesByName = std::map<std::string, std::int64_t>;

// How far fit_sizes() moves a size.
constexpr std::int64_t kFarthestFit = 4096;

// The axes that each word of a condition stands for.
std::map<std::string, tensor::Terms> axes_by_word(const tensor::Graph& graph) {
  std::map<std::string, tensor::Terms> axes;
  const auto types = frontend::separate_axes(graph);
  for (const auto& [input, type] : std::views::zip(graph.inputs, types)) {
    const tensor::Shape shape = type.shape.value_or(tensor::Shape{});
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].kind() != tensor::TermKind::symbol) continue;
      const std::string name = tensor::likely(shape[axis]).name();
      if (!name.starts_with('?')) axes[name].push_back(shape[axis]);
      for (const char* mark : {"", "?"})
        axes[fmt::format("{}{}.{}", mark, graph[input].name, axis)] = {shape[axis]};
    }
  }
  return axes;
}

// Empty unless the text is a list of these words.
std::vector<std::string> listed_words(std::string_view text,
                                      const std::map<std::string, tensor::Terms>& axes) {
  std::vector<std::string> words;
  for (const auto part : std::views::split(text, ',')) {
    std::string word(part.begin(), part.end());
    word.erase(0, word.find_first_not_of(' '));
    word.erase(word.find_last_not_of(' ') + 1);
    if (!axes.contains(word)) return {};
    words.push_back(std::move(word));
  }
  return words;
}

void refuse_fixed_axes(std::string text, const tensor::Graph& graph) {
  const auto ends_word = [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '_' && letter != '.';
  };
  std::ranges::replace_if(text, ends_word, ' ');
  text = " " + text + " ";
  for (const tensor::ValueId input : graph.inputs) {
    const tensor::Shape shape = graph[input].type.shape.value_or(tensor::Shape{});
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string word = fmt::format("{}.{}", graph[input].name, axis);
      if (const auto size = shape[axis].as_integer(); size && text.contains(" " + word + " ")) {
        throw Error("--assume", fmt::format("the axis '{}' is fixed at {}; only dynamic ones can "
                                            "be named",
                                            word, *size));
      }
    }
  }
}

// Over a symbol for each word.
tensor::Terms parse_conditions(const std::string& text, const tensor::Graph& graph,
                               const std::map<std::string, tensor::Terms>& axes) {
  refuse_fixed_axes(text, graph);
  tensor::Shape words;
  for (const std::string& word : std::views::keys(axes)) words.push_back(tensor::dimension(word));
  tensor::Claim claim;
  claim.before.add_input("", {tensor::ElementType::float32, words});
  for (const tensor::ValueId input : graph.inputs)
    claim.before.add_input(graph[input].name, {graph[input].type.element});
  add_assumption(claim, text);
  const auto fail = [&](std::string_view cause) {
    throw Error("--assume", fmt::format("'{}' {}", io::printable(text), cause));
  };
  if (!claim.facts.empty()) fail("is about elements, and only facts about sizes can be used here");
  if (all_of(claim.assumptions).is_false()) fail("is never true");
  return claim.assumptions;
}

void add_conjuncts(tensor::Term condition, tensor::Terms& conditions) {
  const bool is_several = condition.kind() == tensor::TermKind::conjunction;
  for (const tensor::Term part : is_several ? condition.args() : std::span(&condition, 1)) {
    if (!part.is_true() && !std::ranges::contains(conditions, part)) conditions.push_back(part);
  }
}

std::optional<tensor::Scalar> size_by_name(tensor::Term symbol, const SizesByName& sizes) {
  const auto found = sizes.find(tensor::likely(symbol).name());
  return found != sizes.end() ? std::optional<tensor::Scalar>(found->second) : std::nullopt;
}

std::ptrdiff_t count_broken(const tensor::Terms& assumed, const SizesByName& sizes) {
  const tensor::Valuation named{[&](tensor::Term symbol) { return size_by_name(symbol, sizes); }};
  return std::ranges::count_if(assumed, [&](tensor::Term condition) {
    return evaluate(condition, named) == tensor::Scalar(false);
  });
}

}  // namespace

tensor::Terms read_assumptions(const tensor::Graph& graph, std::span<const std::string> texts) {
  if (texts.empty()) return {};
  const auto axes = axes_by_word(graph);
  tensor::Terms assumed;
  const auto one_size = [&](const std::string& word) {
    const tensor::Terms& alike = axes.at(word);
    for (const tensor::Term axis : alike) add_conjuncts(equal(axis, alike[0]), assumed);
    return alike[0];
  };
  for (const std::string& text : texts) {
    const std::vector<std::string> words = listed_words(text, axes);
    std::ranges::for_each(words, one_size);
    if (!words.empty()) continue;
    for (const tensor::Term condition : parse_conditions(text, graph, axes)) {
      const auto axis_of = [&](tensor::Term part) {
        const bool is_word = part.kind() == tensor::TermKind::symbol;
        return is_word ? std::optional(one_size(part.name())) : std::nullopt;
      };
      add_conjuncts(substitute(condition, axis_of), assumed);
    }
  }
  if (solve(all_of(assumed), Products::exact) == Answer::unsatisfiable) {
    throw Error("--assume", io::printable(fmt::format(
                                "'{}' {}", fmt::join(texts, "' and '"),
                                texts.size() == 1 ? "is never true" : "are never true together")));
  }
  return assumed;
}

bool meets(const tensor::Terms& assumed, const tensor::Graph& graph,
           const runtime::NamedTensors& inputs, const SizesByName& sizes) {
  if (assumed.empty()) return true;
  std::unordered_map<tensor::Term, std::int64_t> actual;
  const auto types = frontend::separate_axes(graph);
  for (const auto& [input, type] : std::views::zip(graph.inputs, types)) {
    const auto given = inputs.find(graph[input].name);
    const auto data = given != inputs.end() ? given->second : graph[input].data;
    if (!data || !type.shape) continue;
    for (const auto [size, number] : std::views::zip(*type.shape, data->sizes()))
      actual.emplace(size, number);
  }
  const tensor::Valuation valuation{[&](tensor::Term symbol) {
    return actual.contains(symbol) ? actual.at(symbol) : size_by_name(symbol, sizes);
  }};
  return std::ranges::none_of(assumed, [&](tensor::Term condition) {
    return evaluate(condition, valuation) == tensor::Scalar(false);
  });
}

void fit_sizes(const tensor::Terms& assumed, SizesByName& sizes) {
  const auto mend = [&](tensor::Term symbol, std::int64_t least) {
    const auto entry = sizes.find(tensor::likely(symbol).name());
    if (entry == sizes.end()) return false;
    const std::int64_t start = entry->second;
    const auto broken = count_broken(assumed, sizes);
    for (std::int64_t step = 2; step <= 2 * kFarthestFit + 1; ++step) {
      entry->second = step % 2 == 0 ? start + step / 2 : start - step / 2;
      if (entry->second >= least && count_broken(assumed, sizes) < broken) return true;
    }
    entry->second = start;
    return false;
  };
  for (const tensor::Term condition : assumed) {
    if (count_broken({condition}, sizes) == 0) continue;
    // An empty tensor shows little, so 0 is the last resort.
    for (const std::int64_t least : {1, 0}) {
      const auto mends = [&](tensor::Term symbol) { return mend(symbol, least); };
      if (std::ranges::any_of(symbols_of(condition), mends)) break;
    }
  }
}

}  // namespace onnxsat::verify
