#include "rules/saturation/saturator.h"

#include <algorithm>

#include "rules/saturation/chain_folding.h"
#include "rules/saturation/premises.h"

namespace onnxsat::rules {

using tensor::Scalar;
using tensor::Term;

namespace {

// Most guards that fail do so at nearly any sizes, which spares starting a solver. In the first
// sample all dimensions are equal, which most models accept; in the others they differ.
constexpr int kSamples = 3;
// Of one value. Those of real models have up to a few dozen.
constexpr std::size_t kMostForms = 64;

std::int64_t sample_size(int sample, Term symbol) {
  constexpr std::int64_t kUsualSize = 32;
  return sample == 0 ? kUsualSize
                     : 2 + static_cast<std::int64_t>((symbol.hash() >> (8 * sample)) % 29);
}

std::optional<Scalar> at_sample(int sample, Term term) {
  return evaluate(term, {[&](Term symbol) { return Scalar(sample_size(sample, symbol)); }});
}

}  // namespace

class Saturator::Rewrite : public egraph::Rewrite {
 public:
  Rewrite(Saturator& owner, const Rule& given)
      : rule(given),
        finder(owner.graph_, given),
        chains(owner.graph_),
        owner_(owner),
        position_(owner.rewrites_.size()) {}

  [[nodiscard]] std::string_view name() const override { return rule.name; }
  std::size_t search(const egraph::EGraph& /*graph*/, const egraph::SearchScope& scope) override {
    found_ = owner_.find(position_, scope.since);
    return found_.size();
  }
  void apply(egraph::EGraph& /*graph*/, std::size_t match) override {
    owner_.apply(position_, found_[match]);
  }
  void forget_matches() override { found_ = {}; }

  const Rule& rule;
  SiteFinder finder;
  ChainFolding chains;

 private:
  Saturator& owner_;
  std::size_t position_;
  std::vector<Replacement> found_;
};

Saturator::Saturator(TensorEGraph& graph, std::span<const Rule* const> rules, GuardOracle* oracle)
    : graph_(graph),
      oracle_(oracle),
      runner_(graph.engine()),
      focus_(graph.engine().id_count(), true) {
  for (const Rule* rule : rules) {
    auto rewrite = std::make_unique<Rewrite>(*this, *rule);
    runner_.add(*rewrite);
    rewrites_.push_back(std::move(rewrite));
  }
}

Saturator::~Saturator() = default;

egraph::RunReport Saturator::run(const egraph::RunOptions& options) {
  egraph::RunReport report = runner_.run(options);
  graph_.pass_on_demands();
  return report;
}

void Saturator::start_over() {
  runner_ = egraph::Runner(graph_.engine());
  for (const auto& rewrite : rewrites_) runner_.add(*rewrite);
}

bool Saturator::is_forbidden(const Rule& rule, const Variant& variant, const Site& site) const {
  return veto_ && std::ranges::any_of(variant.roots,
                                      [&](std::size_t root) { return veto_(rule, site[root]); });
}

// Rules that feed each other new constants can fill one e-class for ever, and each try there would
// take longer than the last. Equating it with what exists is still allowed.
bool Saturator::is_crowded(const Replacement& replacement) {
  const auto is_full = [&](const auto& result) {
    return graph_.engine().node_count(first_class(result.first)) >= kMostForms;
  };
  const bool crowded =
      !replacement.graph.nodes.empty() && std::ranges::any_of(replacement.results, is_full);
  crowded_ |= crowded;
  return crowded;
}

void Saturator::focus_on(std::span<const NodeId> nodes) {
  focus_.assign(graph_.engine().id_count(), false);
  for (const NodeId node : nodes) focus_[index(graph_.engine().survivor(node))] = true;
}

const GuardAnswer& Saturator::decide(Term guard) {
  const auto [entry, is_new] = answers_.try_emplace(guard);
  GuardAnswer& answer = entry->second;
  if (!is_new) return answer;
  for (int sample = 0; sample < kSamples; ++sample) {
    const auto holds = [&](Term fact) { return at_sample(sample, fact) == Scalar(true); };
    if (sample == std::ssize(valid_samples_))
      valid_samples_.push_back(std::ranges::all_of(graph_.size_facts(), holds));
    if (!valid_samples_[sample] || at_sample(sample, guard) != Scalar(false)) continue;
    for (const Term symbol : symbols_of(guard))
      answer.breaking_sizes.emplace_back(symbol, sample_size(sample, symbol));
    return answer;
  }
  if (oracle_ != nullptr) answer = oracle_->entails(graph_.size_facts(), guard);
  return answer;
}

// A site may fit a rule in several ways. The first that adds something, and is proved, is taken. A
// proof takes each.
std::vector<Replacement> Saturator::try_at(const Rule& rule, const Variant& variant,
                                           const Site& site) {
  const bool takes_each = graph_.purpose() != Purpose::running;
  std::vector<Replacement> proved;
  std::vector<Replacement> unproved;
  Chooser chooser;
  do {
    Attempt attempt(graph_, rule, variant, site, chooser);
    auto replacement = attempt.matches() ? std::move(attempt).build() : std::nullopt;
    if (!replacement || (filter_ && !filter_(*replacement))) continue;
    if (is_crowded(*replacement) || is_known(graph_, *replacement)) {
      if (takes_each) continue;
      return {};
    }
    (replacement->guard.is_true() ? proved : unproved).push_back(std::move(*replacement));
  } while ((takes_each || proved.empty()) && chooser.next());
  for (Replacement& replacement : unproved) {
    if ((takes_each || proved.empty()) && decide(replacement.guard).holds)
      proved.push_back(std::move(replacement));
  }
  if (!proved.empty() || unproved.empty()) return proved;
  const Replacement& first = unproved[0];
  if (held_roots_.emplace(&rule, first.results[0].first).second) {
    held_back_.emplace_back(&rule, first.results[0].first, first.guard, decide(first.guard));
  }
  return {};
}

std::vector<Replacement> Saturator::find(std::size_t position, egraph::Stamp since) {
  Rewrite& rewrite = *rewrites_[position];
  graph_.pass_on_demands();
  std::vector<Replacement> found;
  rewrite.finder.find(since, focus_, [&](const Variant& variant, const Site& site) {
    if (is_forbidden(rewrite.rule, variant, site)) return;
    for (Replacement& replacement : try_at(rewrite.rule, variant, site)) {
      if (!rewrite.chains.is_needless(replacement)) found.push_back(std::move(replacement));
    }
  });
  return found;
}

void Saturator::apply(std::size_t position, const Replacement& replacement) {
  ChainFolding& chains = rewrites_[position]->chains;
  if (chains.is_needless(replacement) || is_crowded(replacement) || is_known(graph_, replacement))
    return;
  egraph::EGraph& engine = graph_.engine();
  const auto first_added = static_cast<std::uint32_t>(engine.id_count());
  std::vector<egraph::Premise> premises;
  const auto results = engine.is_recording() ? derive_right_side(graph_, replacement, premises)
                                             : add_right_side(graph_, replacement);
  if (!results) return;
  Application application{&rewrites_[position]->rule,
                          replacement.matched,
                          {},
                          first_added,
                          static_cast<std::uint32_t>(engine.id_count())};
  for (std::size_t i = 0; i < results->size(); ++i) {
    const NodeId root = replacement.results[i].first;
    engine.merge(first_class(root), (*results)[i], applications_.size(), premises);
    application.results.emplace_back(root, founder((*results)[i]));
  }
  applications_.push_back(std::move(application));
  chains.record(replacement);
}

}  // namespace onnxsat::rules
