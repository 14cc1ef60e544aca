#include "discovery/rule_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>

namespace onnxsat::discovery {
namespace {

using Texts = std::vector<std::string>;

// A longer expression gets a line of its own.
constexpr std::size_t kLongestNested = 44;
constexpr int kRankOfAnyShape = 4;

struct Unsayable {};

// "M", "N"... and then "M2", "N2"...
std::string nth_name(std::string_view letters, std::size_t n) {
  const std::size_t round = n / letters.size();
  return letters[n % letters.size()] + (round == 0 ? "" : std::to_string(round + 1));
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
  return text;
}

std::string clause(std::string_view keyword, const Texts& parts, std::string_view separator) {
  return parts.empty() ? "" : fmt::format("  {:<5} {}\n", keyword, fmt::join(parts, separator));
}

class RuleWriter {
 public:
  RuleWriter(const Rewrite& rewrite, const Generality& generality)
      : rewrite_(rewrite),
        pattern_(rewrite.pattern),
        generality_(generality),
        names_(cell_names(rewrite)),
        reads_(pattern_.cells.size()),
        written_(pattern_.cells.size()) {
    for (const Cell& cell : pattern_.cells) {
      for (const std::size_t operand : cell.operands) ++reads_[operand];
    }
    ++reads_[rewrite.result];
    name_unknowns();
  }

  std::string run() {
    for (std::size_t i = pattern_.root + 1; i < rewrite_.first_new; ++i) expression(i);
    expression(pattern_.root);
    const Texts match = std::exchange(lines_, {});
    const Texts let = bind_the_rest();
    is_matching_ = false;
    const std::string result = expression(rewrite_.result);
    lines_.push_back("Y = " + result);
    Texts scope;
    if (generality_.any_shape) scope.push_back(fmt::format("rank <= {}", highest_rank()));
    return (generality_.fast_math ? "  fast_math\n" : "") + clause("scope", scope, "") +
           clause("match", match, "\n        ") + clause("let", let, ", ") +
           clause("where", conditions(), ", ") + clause("safe", generality_.safe, ", ") +
           clause("prefer", constants(), ", ") + clause("build", lines_, "\n        ");
  }

 private:
  [[nodiscard]] int highest_rank() const {
    int rank = kRankOfAnyShape;
    for (const Cell& cell : pattern_.cells)
      rank = std::max(rank, static_cast<int>(cell.shape.size()));
    return rank;
  }

  // A name does not depend on what else is open, so a guard keeps its meaning.
  void name_unknowns() {
    std::size_t sizes = 0;
    std::map<std::string, int> families;
    for (const bool varies : {true, false}) {
      for (const Unknown& entry : pattern_.unknowns) {
        if ((entry.role == Unknown::Role::size) != varies) continue;
        const auto leaf = std::ranges::find(pattern_.cells, entry.symbol, &Cell::value);
        std::string& name = spellings_[entry.symbol];
        if (leaf != pattern_.cells.end()) {
          name = fmt::format("value({})", names_[leaf - pattern_.cells.begin()]);
        } else if (entry.attribute.empty()) {
          name = nth_name("MNKLPQRSGH", sizes++);
        } else if (entry.family == entry.symbol) {
          const int earlier = families[entry.attribute]++;
          name = "$" + entry.attribute + (earlier == 0 ? "" : std::to_string(earlier + 1));
        }
      }
    }
  }

  [[nodiscard]] Term opened(Term term) const {
    return substitute(term, [this](Term part) -> std::optional<Term> {
      if (!generality_.pinned.contains(part)) return std::nullopt;
      return pattern_.unknown(part)->value;
    });
  }

  [[nodiscard]] std::string spelled(Term term) const {
    return to_string(substitute(opened(term), [this](Term part) -> std::optional<Term> {
      if (part.kind() != tensor::TermKind::symbol) return std::nullopt;
      if (!bound_.contains(part)) throw Unsayable();
      return tensor::variable(spellings_.at(part), part.sort());
    }));
  }

  // A pattern binds plain names only, so a sum or a product gets a name and an equation.
  std::string item(Term given) {
    const Term term = opened(given);
    if (!is_matching_ || symbols_of(term).empty()) return spelled(term);
    if (term.kind() == tensor::TermKind::symbol) {
      bound_.insert(term);
      return spelled(term);
    }
    const auto position = std::ranges::find(compounds_, term) - compounds_.begin();
    if (position == std::ssize(compounds_)) compounds_.push_back(term);
    return nth_name("EFJ", position);
  }

  [[nodiscard]] bool starts_with_run(const Shape& shape) const {
    const Terms& run = generality_.run;
    return !run.empty() && shape.size() >= run.size() &&
           pattern_.settled(Shape(shape.begin(), shape.begin() + std::ssize(run))) ==
               pattern_.settled(run);
  }

  std::string list(const Terms& terms, bool is_shape) {
    const bool has_run = is_shape && starts_with_run(terms);
    Texts items(has_run ? 1 : 0, "B...");
    for (const Term term : terms | std::views::drop(has_run ? generality_.run.size() : 0))
      items.push_back(item(term));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }

  // An attribute's own list is bound whole.
  std::string settings(const Terms& terms) {
    const auto is_open_member = [&](Term term) {
      const Unknown* entry = pattern_.unknown(term);
      return entry != nullptr && entry->family == terms[0] && !generality_.pinned.contains(term);
    };
    if (terms.empty() || !std::ranges::all_of(terms, is_open_member)) return list(terms, false);
    const std::string name = lists_.try_emplace(terms[0], spellings_.at(terms[0])).first->second;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      spellings_[terms[i]] = fmt::format("{}[{}]", name, i);
      bound_.insert(terms[i]);
    }
    return name;
  }

  std::string shape_attribute(const Terms& shape) {
    for (std::size_t i = rewrite_.first_new; !is_matching_ && i-- > 0;) {
      const bool has_name =
          i == pattern_.root || !(pattern_.cells[i].op || pattern_.cells[i].value);
      if (has_name && pattern_.settled(pattern_.cells[i].shape) == shape)
        return fmt::format("shape({})", names_[i]);
    }
    if (generality_.any_shape) throw Unsayable();
    return list(shape, true);
  }

  std::string axes_attribute(const tensor::AttributeSpec& spec, const Terms& axes,
                             const Shape& operand) {
    if (generality_.any_shape) {
      const std::string key = spec.name + to_string(axes);
      if (!is_matching_ && !axes_.contains(key)) throw Unsayable();
      const auto earlier = std::ranges::count_if(
          axes_, [&](const auto& entry) { return entry.first.starts_with(spec.name); });
      const std::string suffix = earlier == 0 ? "" : std::to_string(earlier + 1);
      return axes_.try_emplace(key, "$" + spec.name + suffix).first->second;
    }
    const std::int64_t skipped = starts_with_run(operand) ? std::ssize(generality_.run) : 0;
    const bool is_order = spec.kind == tensor::AttributeKind::permutation;
    Texts items(is_order && skipped > 0 ? 1 : 0, "range(0, len(B))...");
    for (const Term term : axes | std::views::drop(is_order ? skipped : 0)) {
      const std::int64_t axis = term.as_integer().value() - skipped;
      if (axis < 0) throw Unsayable();
      items.push_back(skipped == 0 ? std::to_string(axis)
                                   : "len(B)" + (axis == 0 ? "" : fmt::format(" + {}", axis)));
    }
    return spec.kind == tensor::AttributeKind::axis ? items[0]
                                                    : fmt::format("[{}]", fmt::join(items, ", "));
  }

  // Empty if it has its default.
  std::string attribute(const tensor::AttributeSpec& spec, const tensor::AttributeValue& value,
                        const Shape& operand) {
    using enum tensor::AttributeKind;
    const Terms terms = terms_of(value);
    if (spec.kind <= permutation) return axes_attribute(spec, terms, operand);
    if (spec.kind == sizes) return shape_attribute(terms);
    const Op single = map_terms({.attributes = {{"", value}}}, [&](Term t) { return opened(t); });
    if (single.attributes[0].value == default_value(spec, static_cast<int>(operand.size())))
      return "";
    if (const auto* word = std::get_if<std::string>(&value)) return '"' + *word + '"';
    return std::holds_alternative<Term>(value) ? item(terms[0]) : settings(terms);
  }

  std::string leaf(std::size_t position) {
    const Cell& cell = pattern_.cells[position];
    const std::string& name = names_[position];
    if (position >= rewrite_.first_new) return spelled(cell.value.value());
    const bool has_number = cell.value && generality_.pinned.contains(*cell.value);
    if (has_number && cell.shape.empty()) return spelled(*cell.value);
    if (written_[position]) return name;
    written_[position] = true;
    if (has_number) valued_.push_back(position);
    if (cell.value) bound_.insert(*cell.value);
    return generality_.any_shape ? name : fmt::format("{}: {}", name, list(cell.shape, true));
  }

  std::string expression(std::size_t position) {
    const Cell& cell = pattern_.cells[position];
    if (!cell.op) return leaf(position);
    if (written_[position]) return names_[position];
    // Earlier lines come first, so that a leaf has its shape where it first appears.
    for (const std::size_t operand : cell.operands) {
      if (is_matching_ && pattern_.cells[operand].op) expression(operand);
    }
    Texts operands;
    for (const std::size_t operand : cell.operands) operands.push_back(expression(operand));
    Texts attributes;
    for (const auto& [spec, given] :
         std::views::zip(cell.op->definition->attributes, cell.op->attributes)) {
      const std::string text = attribute(spec, given.value, pattern_.cells[cell.operands[0]].shape);
      if (!text.empty()) attributes.push_back(spec.name + "=" + text);
    }
    std::string text = cell.op->type;
    if (!attributes.empty()) text += fmt::format("<{}>", fmt::join(attributes, ", "));
    text += fmt::format("({})", fmt::join(operands, ", "));
    // A pattern binds names from its first line on, so none of its nodes is put off by nesting.
    const bool is_nested = !is_matching_ && reads_[position] == 1 && text.size() <= kLongestNested;
    if (is_nested || (!is_matching_ && position == rewrite_.result)) return text;
    written_[position] = true;
    if (position != pattern_.root) names_[position] = nth_name("T", temporaries_++);
    lines_.push_back(names_[position] + " = " + text);
    return names_[position];
  }

  // A size that occurs only within products follows from one of them.
  Texts bind_the_rest() {
    Texts let;
    for (std::size_t i = 0; i < compounds_.size(); ++i) {
      Terms open = symbols_of(compounds_[i]);
      std::erase_if(open, [this](Term symbol) { return bound_.contains(symbol); });
      if (open.size() != 1) continue;
      const Term rest = substitute(compounds_[i], open[0], 0);
      const Term factor = substitute(compounds_[i], open[0], 1) - rest;
      const Term whole = tensor::dimension(nth_name("EFJ", i));
      spellings_[whole] = whole.name();
      bound_.insert(whole);
      const std::string value = spelled(floor_div(whole - rest, factor));
      bound_.insert(open[0]);
      let.push_back(spelled(open[0]) + " = " + value);
    }
    return let;
  }

  [[nodiscard]] Texts conditions() const {
    Texts where;
    for (std::size_t i = 0; i < compounds_.size(); ++i)
      where.push_back(nth_name("EFJ", i) + " == " + spelled(compounds_[i]));
    for (const std::size_t leaf : valued_) {
      where.push_back(
          fmt::format("near(value({}), {})", names_[leaf], spelled(*pattern_.cells[leaf].value)));
    }
    Texts filled;
    for (const Term size : generality_.filled) {
      if (generality_.pinned.contains(size)) continue;
      const std::string text = std::ranges::contains(generality_.run, size) ? "B..."
                               : generality_.any_shape                      ? "shape(X)..."
                                                                            : spelled(size);
      if (!std::ranges::contains(filled, text)) filled.push_back(text);
    }
    if (filled.size() == 1 && !filled[0].ends_with("...")) {
      where.push_back(filled[0] + " >= 1");
    } else if (!filled.empty()) {
      where.push_back(fmt::format("[{}] >= 1", fmt::join(filled, ", ")));
    }
    where.append_range(generality_.where);
    return where;
  }

  // What the right side computes from constants is free only where they are constants.
  [[nodiscard]] Texts constants() const {
    std::vector<std::size_t> folded;
    for (std::size_t i = rewrite_.first_new; i < pattern_.cells.size(); ++i) {
      if (pattern_.cells[i].constant) folded.push_back(i);
    }
    const std::vector<bool> behind = cells_behind(pattern_.cells, folded);
    Texts prefer;
    for (std::size_t i = 0; i < rewrite_.first_new; ++i) {
      if (behind[i] && written_[i]) prefer.push_back(fmt::format("const({})", names_[i]));
    }
    return prefer;
  }

  const Rewrite& rewrite_;
  const Pattern& pattern_;
  const Generality& generality_;
  // These three are by cell.
  Texts names_;
  std::vector<int> reads_;
  std::vector<bool> written_;
  std::unordered_map<Term, std::string> spellings_, lists_;
  std::set<Term, tensor::TermOrder> bound_;
  std::map<std::string, std::string> axes_;
  Terms compounds_;
  std::vector<std::size_t> valued_;
  std::size_t temporaries_ = 0;
  bool is_matching_ = true;
  Texts lines_;
};

std::string formula_of(const Rewrite& rewrite, const Generality& generality, const Texts& names,
                       std::size_t position, bool is_factor) {
  static const std::map<std::string_view, std::string_view> signs = {
      {"Add", " + "}, {"Sub", " - "}, {"Mul", " * "}, {"Div", " / "}};
  const Cell& cell = rewrite.pattern.cells[position];
  if (cell.value && position >= rewrite.first_new)
    return cell.value->as_real() ? to_string(*cell.value) : "n";
  if (cell.value && generality.pinned.contains(*cell.value))
    return to_string(rewrite.pattern.unknown(*cell.value)->value);
  if (!cell.op) return lower_case(names[position]);
  const auto sign = signs.find(cell.op->type);
  Texts operands;
  for (const std::size_t operand : cell.operands)
    operands.push_back(formula_of(rewrite, generality, names, operand, sign != signs.end()));
  if (sign == signs.end())
    return fmt::format("{}({})", lower_case(cell.op->type), fmt::join(operands, ", "));
  const std::string text = fmt::to_string(fmt::join(operands, sign->second));
  return is_factor ? "(" + text + ")" : text;
}

// The last operator, and the first one that it reads and that runs.
std::string outline_of(const std::vector<Cell>& cells, std::size_t position) {
  const Cell& cell = cells[position];
  if (!cell.op) return "operand";
  for (const std::size_t operand : cell.operands) {
    if (cells[operand].op && !cells[operand].constant)
      return lower_case(cell.op->type + "_of_" + cells[operand].op->type);
  }
  return lower_case(cell.op->type);
}

}  // namespace

Generality as_searched(const Rewrite& rewrite) {
  Generality generality;
  for (const Unknown& entry : rewrite.pattern.unknowns) {
    if (entry.role != Unknown::Role::size) generality.pinned.insert(entry.symbol);
  }
  return generality;
}

std::optional<std::string> clauses_of(const Rewrite& rewrite, const Generality& generality) {
  try {
    return RuleWriter(rewrite, generality).run();
  } catch (const Unsayable&) {
    return std::nullopt;
  }
}

std::vector<std::string> cell_names(const Rewrite& rewrite) {
  std::map<std::string_view, std::size_t> counts;
  Texts names;
  for (std::size_t i = 0; i < rewrite.pattern.cells.size(); ++i) {
    const Cell& cell = rewrite.pattern.cells[i];
    std::string_view letters = cell.constant ? "WCD" : "XZUVA";
    if (!is_float(cell.element)) letters = "I";
    names.push_back(cell.op ? "Y" : nth_name(letters, counts[letters]++));
  }
  return names;
}

std::string equation_of(const Rewrite& rewrite, const Generality& generality) {
  const Texts names = cell_names(rewrite);
  return formula_of(rewrite, generality, names, rewrite.pattern.root, false) + " = " +
         formula_of(rewrite, generality, names, rewrite.result, false);
}

std::string name_for(const Rewrite& rewrite) {
  const std::vector<Cell>& cells = rewrite.pattern.cells;
  return outline_of(cells, rewrite.pattern.root) + "_as_" + outline_of(cells, rewrite.result);
}

}  // namespace onnxsat::discovery
