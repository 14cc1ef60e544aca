#include "exporter/support.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "cost/target/profile.h"
#include "exporter/python_text.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "tensor/operator.h"

namespace onnxsat::exporter {

// Generated from exporter/python/ by the build.
std::vector<std::string_view> python_files();

namespace {

using Words = std::set<std::string_view>;

// On which exported rules fire.
constexpr int kOldestOpset = 13;

// The names in code, but for those after a dot.
Words words_in(std::string_view code) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  Words words;
  for (const auto* at = code.begin(); at != code.end();) {
    const auto* end = std::find_if_not(at, code.end(), is_letter);
    if (at == code.begin() || at[-1] != '.') words.emplace(at, end);
    at = end == at ? at + 1 : end;
  }
  return words;
}

struct Definition {
  std::string_view text;
  Words defines;
  Words uses;
};

Definition definition_of(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::string_view head = text;
  while (head.starts_with('#')) head.remove_prefix(head.find('\n') + 1);
  Words defines = words_in(head.substr(0, head.find_first_of("(:=")));
  std::erase_if(defines, [](std::string_view word) { return !word.starts_with('_'); });
  return {text, std::move(defines), words_in(text)};
}

const std::vector<Definition>& definitions() {
  static const auto all = [] {
    std::vector<Definition> found;
    for (const std::string_view file : python_files()) {
      // The first piece is the file's own heading.
      for (const auto piece :
           std::views::split(file, std::string_view("\n\n\n")) | std::views::drop(1))
        found.push_back(definition_of(std::string_view(piece)));
    }
    return found;
  }();
  return all;
}

tensor::RealRange range_of(const tensor::Traits& traits, tensor::RealRange operands) {
  try {
    return traits.range != nullptr ? traits.range({}, std::vector(2, operands))
                                   : tensor::RealRange();
  } catch (const Error&) {  // It depends on attributes.
    return {};
  }
}

// The words by which floats.py asks about an operator.
std::map<std::string_view, bool> trait_words(const std::string& name) {
  using enum tensor::Effect;
  const tensor::Operator* entry = tensor::find_operator(name);
  if (entry != nullptr && entry->in_class("ForProofs")) entry = nullptr;
  const tensor::Traits opaque = tensor::traits_of({.type = name});
  const tensor::Traits& traits = entry != nullptr ? entry->traits : opaque;
  const tensor::Effect effect = traits.data_operands == 0 ? unknown : traits.effect;
  const bool has_bounds = entry != nullptr && (entry->variadic || !entry->attributes.empty());
  return {{"exact", effect != unknown && effect < adds},
          {"rounds", effect >= adds},
          {"ignores", effect == ignores},
          {"moves", effect == moves},
          {"overwrites", effect == overwrites},
          {"clamps", effect == selects && traits.elementwise && has_bounds},
          {"steps", effect == steps || effect == compares || effect == ranks},
          {"tests", effect == tests},
          {"adds", effect == adds},
          {"multiplies", effect == multiplies},
          {"divides", effect == divides},
          {"weighs", effect == weighs},
          {"normalizes", effect == normalizes},
          {"zero_anywhere", effect == curves && traits.zeros == tensor::Zeros::anywhere},
          {"magnifies", traits.gain != nullptr},
          {"edge_at_first", traits.edge == 0},
          {"edge_at_second", traits.edge == 1},
          {"steered", std::min(opaque.data_operands, traits.data_operands) != INT32_MAX},
          {"bounded", range_of(traits, {}).is_bounded()},
          {"never_negative", range_of(traits, {}).least >= 0},
          {"keeps_sign", effect == adds && range_of(traits, {0, HUGE_VAL}).least >= 0},
          {"repeats", traits.repeats},
          {"dequantizes", traits.dequantizes}};
}

std::string operator_table() {
  // Any that is left out gets the safe answer.
  std::set<std::string> names = {"ConvInteger",   "Dropout", "Einsum",        "Flatten",
                                 "GlobalMaxPool", "IsInf",   "MatMulInteger", "Shape",
                                 "Size",          "Split",   "Squeeze",       "Unsqueeze"};
  for (const tensor::Operator& entry : tensor::operators()) {
    if (entry.in_class("ForProofs")) continue;
    // ONNX's Upsample is another operator.
    if (entry.name != "Upsample" &&
        frontend::since_version(entry.name, frontend::newest_opset()) != 0)
      names.insert(entry.name);
  }
  std::map<std::string_view, std::vector<std::string>> by_trait;
  for (const std::string& name : names) {
    for (const auto& [word, holds] : trait_words(name)) {
      std::vector<std::string>& members = by_trait[word];
      if (holds) members.push_back(string_literal(name));
    }
  }
  std::string text =
      "# What each operator does on a machine, from onnxsat's table.\n_OPERATORS = {\n";
  for (const auto& [word, members] : by_trait)
    text += line_of_code(4, fmt::format("\"{}\": [{}],", word, fmt::join(members, ", ")));
  return text + "}\n\n\n";
}

std::string missing_kernel_table() {
  const cost::Profile profile =
      cost::parse_profile(cost::builtin_profile_text("ort-cpu").value(), "ort-cpu");
  std::map<std::string, std::set<std::string>> by_type;
  for (const tensor::MissingKernel& missing : profile.missing_kernels) {
    if (missing.before_opset > kOldestOpset)
      by_type[to_string(missing.element)].insert(string_literal(missing.type));
  }
  std::string text = "# What ONNX Runtime cannot run, by type.\n_MISSING_KERNELS = {\n";
  for (const auto& [type, names] : by_type)
    text += line_of_code(4, fmt::format("\"{}\": [{}],", type, fmt::join(names, ", ")));
  return text + "}\n\n\n";
}

}  // namespace

std::string support_for(std::string_view code) {
  Words used = words_in(code);
  std::vector<bool> needed(definitions().size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (const auto [i, definition] : std::views::enumerate(definitions())) {
      const auto is_used = [&](std::string_view name) { return used.contains(name); };
      if (needed[i] || std::ranges::none_of(definition.defines, is_used)) continue;
      needed[i] = grew = true;
      used.insert(definition.uses.begin(), definition.uses.end());
    }
  }
  static const std::string table = operator_table();
  static const std::string kernels = missing_kernel_table();
  std::string text = used.contains("_OPERATORS") ? table : "";
  if (used.contains("_MISSING_KERNELS")) text += kernels;
  for (const auto [i, definition] : std::views::enumerate(definitions())) {
    if (needed[i]) text += fmt::format("{}\n\n\n", definition.text);
  }
  return text;
}

std::string imports_for(std::string_view code) {
  const Words words = words_in(code);
  std::string text = "from __future__ import annotations\n\n";
  const auto module = [&](std::string_view use, std::string_view statement) {
    if (code.contains(use)) text += fmt::format("import {}\n", statement);
  };
  const auto members = [&](std::string_view from, std::vector<std::string_view> names) {
    std::erase_if(names, [&](std::string_view name) { return !words.contains(name); });
    if (!names.empty()) text += fmt::format("from {} import {}\n", from, fmt::join(names, ", "));
  };
  module("math.", "math");
  module("(operator.", "operator");
  module("unittest.", "unittest");
  members("collections.abc", {"Callable", "Iterable", "Sequence"});
  members("typing", {"Any", "NoReturn"});
  text += '\n';
  module("np.", "numpy as np");
  module("onnx.", "onnx");
  module("onnx.parser", "onnx.parser");
  module("onnx.reference", "onnx.reference");
  module("ir.", "onnx_ir as ir");
  module("onnxruntime.", "onnxruntime");
  members("onnxscript.rewriter._basics", {"MatchFailureError"});
  members("onnxscript.rewriter.pattern",
          {"MatchResult", "RewriteRuleClassBase", "RewriteRuleSet", "Var"});
  return text;
}

}  // namespace onnxsat::exporter
