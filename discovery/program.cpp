#include "discovery/program.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "tensor/tabulate.h"

namespace onnxsat::discovery {
namespace {

constexpr std::int64_t kMostCompileSteps = 1'500'000;
constexpr std::size_t kSpaces = 16;

struct NamedFunction {
  std::string_view name;
  double (*compute)(double);
};
const auto kRealFunctions = std::to_array<NamedFunction>({{"exp", std::exp},
                                                          {"log", std::log},
                                                          {"sqrt", std::sqrt},
                                                          {"erf", std::erf},
                                                          {"tanh", std::tanh},
                                                          {"sin", std::sin},
                                                          {"cos", std::cos},
                                                          {"floor", std::floor},
                                                          {"ceil", std::ceil}});

struct NoProgram {};

}  // namespace

class Program::Compiler {
 public:
  explicit Compiler(std::span<const Operand> operands) : operands_(operands) {
    valuation_.symbol = [this](Term symbol) -> std::optional<tensor::Scalar> {
      for (const auto& [bound, value] : std::views::reverse(bound_)) {
        if (bound == symbol) return value;
      }
      return std::nullopt;
    };
    valuation_.element = [this](
                             const std::string& name,
                             std::span<const std::int64_t> index) -> std::optional<tensor::Scalar> {
      const Place place = place_of(name, index);
      const Data* indices = operands_[place.space - 1].indices;
      if (indices == nullptr) return std::nullopt;
      return static_cast<std::int64_t>((*indices)[place.position]);
    };
  }

  void add_result(Term formula, const Terms& index, const std::vector<std::int64_t>& sizes,
                  std::int64_t position) {
    bound_.clear();
    for (std::size_t axis = sizes.size(); axis-- > 0; position /= sizes[axis])
      bound_.emplace_back(index[axis], position % sizes[axis]);
    program.results_.push_back(emit(formula));
  }

  Program program;
  std::int64_t steps = 0;

 private:
  [[nodiscard]] Place place_of(const std::string& name, std::span<const std::int64_t> index) const {
    const auto operand = static_cast<std::uint32_t>(name[0] - '0');
    const auto position = tensor::position_of(index, operands_[operand].sizes);
    if (!position) throw NoProgram();
    return {operand + 1, static_cast<std::uint32_t>(*position)};
  }

  std::optional<double> known(Term term) {
    steps += 1 + term.size() / 2;
    const auto value = term.kind() == tensor::TermKind::symbol ? valuation_.symbol(term)
                                                               : evaluate(term, valuation_);
    return value.transform(tensor::to_double);
  }

  std::int64_t whole(Term term) {
    const auto value = known(term);
    if (!value) throw NoProgram();
    return static_cast<std::int64_t>(*value);
  }

  Place constant(double value) {
    program.registers_.push_back(value);
    return {0, static_cast<std::uint32_t>(program.registers_.size() - 1)};
  }

  Place instruction(Code code, Place a, Place b = {}, Place c = {}, std::uint8_t function = 0) {
    const Place to = constant(0);
    program.instructions_.push_back({code, function, a, b, c, to.position});
    return to;
  }

  Place chain(Code code, std::span<const Term> terms) {
    Place result = emit(terms[0]);
    for (const Term term : terms.subspan(1)) result = instruction(code, result, emit(term));
    return result;
  }

  Place emit_read(Term term) {
    index_.clear();
    for (const Term part : term.args()) index_.push_back(whole(part));
    return place_of(term.name(), index_);
  }

  Place emit_call(Term term) {
    if (term.name() == "pow") return chain(Code::power, term.args());
    const auto* const found = std::ranges::find(kRealFunctions, term.name(), &NamedFunction::name);
    if (found != kRealFunctions.end()) {
      return instruction(Code::call, emit(term.args()[0]), {}, {},
                         static_cast<std::uint8_t>(found - kRealFunctions.begin()));
    }
    const auto value = known(term);
    if (!value) throw NoProgram();
    return constant(*value);
  }

  Place emit_choice(std::span<const Term> args) {
    if (const auto condition = known(args[0])) return emit(args[*condition != 0 ? 1 : 2]);
    const Place condition = emit(args[0]);
    const Place then = emit(args[1]);
    return instruction(Code::select, condition, then, emit(args[2]));
  }

  // Folds a sum's or a maximum's body into `total`, over its variables from `position` on.
  void unroll(Term binder, std::size_t position, std::optional<Place>& total) {
    const auto args = binder.args();
    const bool is_sum = binder.kind() == tensor::TermKind::sum;
    if (position == args.size()) {
      if (!is_sum && whole(args[1]) == 0) return;
      const Place body = emit(args[0]);
      total = total ? instruction(is_sum ? Code::add : Code::max, *total, body) : body;
      return;
    }
    const std::int64_t extent = whole(args[position + 1]);
    for (std::int64_t k = 0; k < extent; ++k) {
      bound_.emplace_back(args[position], k);
      unroll(binder, position + 2, total);
      bound_.pop_back();
    }
  }

  Place emit_binder(Term term) {
    const bool is_sum = term.kind() == tensor::TermKind::sum;
    std::optional<Place> total;
    unroll(term, is_sum ? 1 : 2, total);
    return total ? *total : constant(is_sum ? 0 : -HUGE_VAL);
  }

  Place emit(Term term) {
    using enum tensor::TermKind;
    if (++steps > kMostCompileSteps) throw NoProgram();
    const auto args = term.args();
    if (term.sort() != tensor::Sort::real || term.kind() == literal || term.kind() == symbol) {
      if (const auto value = known(term)) return constant(*value);
    }
    switch (term.kind()) {
      case read:
        return emit_read(term);
      case apply:
        return emit_call(term);
      case add:
        return chain(Code::add, args);
      case multiply:
        return chain(Code::multiply, args);
      case min:
      case conjunction:
        return chain(Code::min, args);
      case max:
      case disjunction:
        return chain(Code::max, args);
      case equal:
        return chain(Code::equal, args);
      case at_most:
        return chain(Code::at_most, args);
      case negation: {
        const Place truth = emit(args[0]);
        return instruction(Code::equal, truth, constant(0));
      }
      case inverse:
        return instruction(Code::inverse, emit(args[0]));
      case to_real:
        return emit(args[0]);
      case ite:
        return emit_choice(args);
      case sum:
      case maximum:
        return emit_binder(term);
      default:
        throw NoProgram();
    }
  }

  std::span<const Operand> operands_;
  tensor::Valuation valuation_;
  std::vector<std::pair<Term, std::int64_t>> bound_;
  std::vector<std::int64_t> index_;
};

std::optional<Program> Program::compile(const tensor::SymbolicTensor& result,
                                        std::span<const Operand> operands, const Values& values,
                                        std::optional<std::int64_t> only, std::int64_t& steps) {
  const std::vector<std::int64_t> sizes = values.sizes(result.shape);
  if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < 1; })) return std::nullopt;
  const Terms index = tensor::any_index(sizes.size());
  const Term formula = substitute(result(index), [&](Term part) -> std::optional<Term> {
    return part.kind() == tensor::TermKind::symbol ? values(part).transform(tensor::to_term)
                                                   : std::nullopt;
  });
  const auto end = only ? *only + 1 : static_cast<std::int64_t>(values.count(result.shape));
  Compiler compiler(operands);
  std::optional<Program> compiled;
  try {
    for (std::int64_t position = only.value_or(0); position < end; ++position)
      compiler.add_result(formula, index, sizes, position);
    compiled = std::move(compiler.program);
  } catch (const NoProgram&) {
    compiled.reset();
  }
  steps += compiler.steps;
  return compiled;
}

inline double Program::execute(const Instruction& instruction, const double* const* spaces) {
  const auto at = [spaces](Place place) { return spaces[place.space][place.position]; };
  const double a = at(instruction.a);
  const double b = at(instruction.b);
  switch (instruction.code) {
    case Code::add:
      return a + b;
    case Code::multiply:
      return a * b;
    case Code::min:
      return std::isnan(a) || a < b ? a : b;
    case Code::max:
      return std::isnan(a) || a > b ? a : b;
    case Code::inverse:
      return 1 / a;
    case Code::power:
      return std::pow(a, b);
    case Code::equal:
      return a == b ? 1 : 0;
    case Code::at_most:
      return a <= b ? 1 : 0;
    case Code::select:
      return a != 0 ? b : at(instruction.c);
    case Code::call:
      return kRealFunctions[instruction.function].compute(a);
  }
  return NAN;
}

void Program::run(std::span<const double* const> operands, Data& result) {
  std::array<const double*, kSpaces> spaces;
  spaces[0] = registers_.data();
  for (std::size_t i = 0; i < operands.size(); ++i) spaces[i + 1] = operands[i];
  for (const Instruction& instruction : instructions_)
    registers_[instruction.to] = execute(instruction, spaces.data());
  result.resize(results_.size());
  for (std::size_t i = 0; i < results_.size(); ++i)
    result[i] = spaces[results_[i].space][results_[i].position];
}

}  // namespace onnxsat::discovery
