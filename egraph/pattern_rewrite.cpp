// A rewrite from one pattern to another. Applying one is bound by cache misses in the hash-cons,
// and most matches change nothing. So they are first screened in batches, one operator of the right
// side at a time, with the misses of a whole batch in flight together. A match whose right side is
// already in its class is done; the others go the ordinary way, through memory that is now cached.

#include "egraph/pattern_rewrite.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>
#include <vector>

#include "egraph/derivation.h"
#include "egraph/storage.h"

namespace onnxsat::egraph {
namespace {

constexpr std::size_t kBatch = 32;
constexpr std::size_t kMatchesPerChunk = std::size_t{1} << 19U;
constexpr ClassId kMissing{kNone};

class PatternRewrite final : public Rewrite {
 public:
  PatternRewrite(std::string name, const Pattern& left, const Pattern& right,
                 RewriteOptions options)
      : name_(std::move(name)),
        left_(left),
        matcher_(left),
        options_(std::move(options)),
        row_(left.entries().size()) {
    for (std::uint32_t place = 0; place < row_.size(); ++place) {
      if (!left.entries()[place].op) {
        variables_.push_back(Place{place});
      }
    }
    compile(right);
  }

  [[nodiscard]] std::string_view name() const override { return name_; }

  std::size_t search(const EGraph& graph, const SearchScope& scope) override {
    forget_matches();
    kept_ = variables_;
    kept_.push_back(root());
    for (std::uint32_t place = 0; graph.is_recording() && place < index(root()); ++place) {
      if (left_.entries()[place].op) {
        kept_.push_back(Place{place});
      }
    }
    return matcher_.for_each(graph, scope, {}, [this, &graph](Match match) {
      if (options_.guard && !passes_guard(graph, match)) {
        return false;
      }
      keep(match);
      return true;
    });
  }

  void apply(EGraph& graph, std::size_t match) override {
    if (match / kBatch != screened_batch_) {
      screen(graph.storage(), match / kBatch);
    }
    if (!is_done_[match % kBatch]) {
      instantiate(graph, stored(match));
    }
  }

  void forget_matches() override {
    chunks_.clear();
    match_count_ = 0;
    screened_batch_.reset();
  }

 private:
  // One operator of the right side. The registers hold the variables, then these results.
  struct Build {
    Op op = 0;
    Payload payload = 0;
    std::vector<std::size_t> operands;
    std::vector<ClassId> children;
  };

  using Lanes = std::array<ClassId, kBatch>;  // One register, for each match of a batch.

  [[nodiscard]] Place root() const { return Place{static_cast<std::uint32_t>(row_.size() - 1)}; }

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
    lanes_.resize(registers_.size());
  }

  bool passes_guard(const EGraph& graph, Match match) {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      registers_[i] = match.eclass(variables_[i]);
    }
    return options_.guard(graph, std::span(registers_).first(variables_.size()));
  }

  void keep(Match match) {
    if (match_count_ % kMatchesPerChunk == 0) {
      chunks_.emplace_back().reserve(match_count_ == 0 ? 0 : kMatchesPerChunk * kept_.size());
    }
    LargeVector<ClassId>& chunk = chunks_.back();
    for (const Place place : kept_) {
      chunk.push_back(match.eclass(place));
    }
    ++match_count_;
  }

  [[nodiscard]] const ClassId* stored(std::size_t match) const {
    return &chunks_[match / kMatchesPerChunk][match % kMatchesPerChunk * kept_.size()];
  }

  void screen(const Storage& s, std::size_t batch) {
    const ClassId* first = stored(batch * kBatch);
    const std::size_t size = std::min(kBatch, match_count_ - (batch * kBatch));
    const std::size_t width = kept_.size();
    std::size_t next_register = 0;
    for (; next_register < variables_.size(); ++next_register) {
      for (std::size_t lane = 0; lane < size; ++lane) {
        lanes_[next_register][lane] = s.find(first[(lane * width) + next_register]);
      }
    }
    for (const Build& build : builds_) {
      look_up_all(s, build, size, lanes_[next_register++]);
    }
    for (std::size_t lane = 0; lane < size; ++lane) {
      is_done_[lane] = lanes_[result_][lane] == s.find(first[(lane * width) + variables_.size()]);
    }
    screened_batch_ = batch;
  }

  // May answer kMissing for a node that is there: that only sends a match the ordinary way.
  void look_up_all(const Storage& s, const Build& build, std::size_t size, Lanes& found) const {
    std::array<std::uint32_t, kBatch> hashes{};
    hashes.fill(mix(build.op, build.payload));
    found.fill(ClassId{});
    for (std::uint32_t slot = 0; slot < build.operands.size(); ++slot) {
      const Lanes& children = lanes_[build.operands[slot]];
      for (std::size_t lane = 0; lane < size; ++lane) {
        hashes[lane] += hash_child(slot, children[lane]);
        found[lane] = children[lane] == kMissing ? kMissing : found[lane];
      }
    }
    for (std::size_t lane = 0; lane < size; ++lane) {
      s.table.prefetch(found[lane] == kMissing ? 0 : hashes[lane]);
    }
    for (std::size_t lane = 0; lane < size; ++lane) {
      if (found[lane] != kMissing) {
        found[lane] = first_class(s.table.find(hashes[lane], [&](NodeId node) {
          __builtin_prefetch(&s.nodes[index(node)]);
          __builtin_prefetch(&s.leaders[index(node)]);
          return true;
        }));
      }
    }
    for (std::size_t lane = 0; lane < size; ++lane) {
      if (found[lane] != kMissing) {
        const NodeId node = founder(found[lane]);
        found[lane] = is_built_by(s.node(node), build, lane) ? s.class_of_live(node) : kMissing;
      }
    }
  }

  [[nodiscard]] bool is_built_by(const Node& node, const Build& build, std::size_t lane) const {
    bool is_same = node.op == build.op && node.payload == build.payload &&
                   node.children.size() == build.operands.size();
    for (std::size_t slot = 0; is_same && slot < node.children.size(); ++slot) {
      is_same = node.children[slot] == lanes_[build.operands[slot]][lane];
    }
    return is_same;
  }

  void instantiate(EGraph& graph, const ClassId* match) {
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      row_[index(kept_[i])] = index(match[i]);
    }
    Derivation derivation(graph, left_, Match(row_.data()));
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
    derivation.merge(derivation.term(root()), registers_[result_], options_.reason);
  }

  std::string name_;
  Pattern left_;
  Matcher matcher_;
  RewriteOptions options_;
  std::vector<Place> variables_;
  std::vector<Build> builds_;
  std::size_t result_ = 0;

  // What is stored of a match: the variables, the root and, if recording, the other operators.
  std::vector<Place> kept_;
  std::vector<LargeVector<ClassId>> chunks_;
  std::size_t match_count_ = 0;

  std::optional<std::size_t> screened_batch_;
  std::array<bool, kBatch> is_done_{};
  std::vector<Lanes> lanes_;
  std::vector<ClassId> registers_;
  std::vector<std::uint32_t> row_;  // By place: the match being applied.
};

}  // namespace

std::unique_ptr<Rewrite> make_rewrite(std::string name, const Pattern& left, const Pattern& right,
                                      RewriteOptions options) {
  return std::make_unique<PatternRewrite>(std::move(name), left, right, std::move(options));
}

}  // namespace onnxsat::egraph
