#include "egraph/pattern_rewrite.h"

#include <stdexcept>
#include <utility>
#include <vector>

#include "egraph/derivation.h"
#include "egraph/storage.h"

namespace onnxsat::egraph {
namespace {

// A short interval keeps the hash-cons nearly complete, so that few nodes are added only to turn
// out as duplicates. The e-graph that results is the same.
constexpr std::uint64_t kChangesPerRebuild = 64;

class PatternRewrite final : public Rewrite {
 public:
  PatternRewrite(std::string name, const Pattern& left, const Pattern& right,
                 RewriteOptions options)
      : name_(std::move(name)),
        left_(left),
        width_(static_cast<std::uint32_t>(left.entries().size())),
        matcher_(left),
        options_(std::move(options)) {
    for (std::uint32_t place = 0; place < width_; ++place) {
      if (!left.entries()[place].op) {
        variables_.push_back(Place{place});
      }
    }
    compile(right);
  }

  [[nodiscard]] std::string_view name() const override { return name_; }

  std::size_t search(const EGraph& graph, const SearchScope& scope) override {
    matches_.clear();
    return matcher_.for_each(graph, scope, {}, [this, &graph](Match match) {
      if (options_.guard && !passes_guard(graph, match)) {
        return false;
      }
      for (std::uint32_t place = 0; place < width_; ++place) {
        matches_.push_back(index(match.eclass(Place{place})));
      }
      return true;
    });
  }

  void apply(EGraph& graph, std::size_t match) override {
    Derivation derivation(graph, left_, Match(&matches_[match * width_]));
    ClassId* next_register = registers_.data();
    for (const Place variable : variables_) {
      *next_register++ = derivation.term(variable);
    }
    for (Build& build : builds_) {
      for (std::size_t slot = 0; slot < build.operands.size(); ++slot) {
        build.children[slot] = registers_[build.operands[slot]];
      }
      *next_register++ = derivation.add(build.op, build.payload, build.children);
    }
    if (derivation.merge(derivation.term(Place{width_ - 1}), registers_[result_],
                         options_.reason)) {
      const Storage& s = graph.storage();
      if (s.change_count - s.rebuilt_at_change >= kChangesPerRebuild) {
        graph.rebuild();
      }
    }
  }

  void forget_matches() override { matches_ = std::vector<std::uint32_t>(); }

 private:
  // One operator of the right side. The registers hold the variables, then these results.
  struct Build {
    Op op = 0;
    Payload payload = 0;
    std::vector<std::size_t> operands;
    std::vector<ClassId> children;
  };

  bool passes_guard(const EGraph& graph, Match match) {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      registers_[i] = match.eclass(variables_[i]);
    }
    return options_.guard(graph, std::span(registers_).first(variables_.size()));
  }

  void compile(const Pattern& right) {
    std::vector<std::size_t> register_of;
    std::size_t variable_count = 0;
    for (const Pattern::Entry& entry : right.entries()) {
      if (!entry.op) {
        register_of.push_back(variable_count++);
        continue;
      }
      Build build{.op = *entry.op, .payload = entry.payload.value_or(0)};
      for (const Place child : entry.children) {
        build.operands.push_back(register_of[index(child)]);
      }
      build.children.resize(build.operands.size());
      register_of.push_back(variables_.size() + builds_.size());
      builds_.push_back(std::move(build));
    }
    if (register_of.empty() || variable_count > variables_.size()) {
      throw std::invalid_argument(name_ + ": the right side is empty or has an unbound variable");
    }
    result_ = register_of.back();
    registers_.resize(variables_.size() + builds_.size());
  }

  std::string name_;
  Pattern left_;
  std::uint32_t width_;
  Matcher matcher_;
  RewriteOptions options_;
  std::vector<Place> variables_;
  std::vector<Build> builds_;
  std::size_t result_ = 0;
  std::vector<ClassId> registers_;
  std::vector<std::uint32_t> matches_;
};

}  // namespace

std::unique_ptr<Rewrite> make_rewrite(std::string name, const Pattern& left, const Pattern& right,
                                      RewriteOptions options) {
  return std::make_unique<PatternRewrite>(std::move(name), left, right, std::move(options));
}

}  // namespace onnxsat::egraph
