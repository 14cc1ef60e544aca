#include "rules/saturation/site_finder.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace onnxsat::rules {
namespace {

constexpr std::size_t kMostSwaps = 10;

// Place i of the pattern is step i. Each bit of `swaps` turns one of `commutative` round.
egraph::Pattern pattern_of(const Variant& variant, std::span<const std::size_t> commutative,
                           unsigned swaps) {
  egraph::Pattern pattern;
  for (std::size_t i = 0; i < variant.steps.size(); ++i) {
    const Step& step = variant.steps[i];
    if (step.definition == nullptr) {
      pattern.variable();
      continue;
    }
    std::vector<egraph::Place> children;
    for (const std::size_t operand : step.operands) children.push_back(egraph::Place(operand));
    const auto bit = std::ranges::find(commutative, i);
    if (bit != commutative.end() && (swaps >> (bit - commutative.begin()) & 1U) != 0)
      std::ranges::reverse(children);
    pattern.node(TensorEGraph::code_of(*step.definition), std::move(children));
  }
  return pattern;
}

}  // namespace

SiteFinder::SiteFinder(const TensorEGraph& graph, const Rule& rule) : graph_(graph), rule_(rule) {
  if (rule.is_group() && rule.match.back().each.empty()) collector_ = &rule.match.back();
  walk(rule.match, [&](const Expr& expr) {
    const bool chosen = std::ranges::contains(rule.choices, expr.name, &OperatorChoice::name);
    if (expr.kind == Expr::Kind::node && !chosen)
      named_operators_.push_back(tensor::find_operator(expr.name));
  });
}

bool SiteFinder::can_occur(const Case& entry) const {
  return std::ranges::all_of(entry.choice.operators,
                             [&](const auto* definition) { return graph_.contains(*definition); });
}

void SiteFinder::compile(Case& entry) {
  entry.compiled = true;
  entry.choice.members = rule_.is_group() ? 1 : 0;
  entry.variant = make_variant(rule_, entry.choice);
  if (!entry.variant) return;
  std::vector<std::size_t> commutative;
  for (std::size_t i = 0; i < entry.variant->steps.size() && commutative.size() < kMostSwaps; ++i) {
    const Step& step = entry.variant->steps[i];
    const bool two_operands = step.operands.size() == 2 && step.operands[0] != step.operands[1];
    if (two_operands && step.definition->commutative) commutative.push_back(i);
  }
  for (unsigned swaps = 0; swaps < 1U << commutative.size(); ++swaps) {
    entry.matchers.emplace_back(pattern_of(*entry.variant, commutative, swaps));
  }
}

// Rules leave alone what is constant, what a quantized kernel is made of, and a node that is known
// to equal its own operand.
bool SiteFinder::is_matchable(NodeId node) const {
  const egraph::EGraph& engine = graph_.engine();
  const ClassId own = engine.class_of(node);
  if (graph_.fact(own).constant || graph_.fact(own).spoiled) return false;
  return std::ranges::none_of(engine.node(node).children, [&](ClassId child) {
    return engine.find(child) == own ||
           (graph_.fact(child).dequantized && !graph_.op(node)->is("Identity") &&
            !rule_.is_way_out &&
            !std::ranges::contains(named_operators_, tensor::find_operator("DequantizeLinear")));
  });
}

void SiteFinder::search(const Case& entry, egraph::Stamp since, const egraph::NodeFilter& filter,
                        const std::function<void(const Site&)>& visit) const {
  if (!entry.variant) return;
  const std::vector<Step>& steps = entry.variant->steps;
  Site site(steps.size());
  const std::function<bool(egraph::Match)> on_match = [&](egraph::Match match) {
    for (std::size_t i = 0; i < site.size(); ++i) {
      const auto place = static_cast<egraph::Place>(i);
      site[i] = steps[i].definition != nullptr ? match.node(place) : founder(match.eclass(place));
    }
    visit(site);
    return true;
  };
  for (const egraph::Matcher& matcher : entry.matchers)
    matcher.for_each(graph_.engine(), {since}, filter, on_match);
}

void SiteFinder::find(egraph::Stamp since, const std::vector<bool>& focus, const Visit& visit) {
  if (!std::ranges::all_of(named_operators_,
                           [&](const auto* definition) { return graph_.contains(*definition); }))
    return;
  if (cases_.empty()) {
    for (VariantChoice& choice : variant_choices(rule_)) cases_.push_back({std::move(choice)});
  }
  for (Case& entry : cases_) {
    if (!can_occur(entry)) continue;
    if (!entry.compiled) compile(entry);
    if (!entry.variant) continue;
    if (collector_ != nullptr) {
      find_collected(entry, visit);
    } else if (merges_siblings()) {
      find_siblings(entry, focus, visit);
    } else {
      const Variant& variant = *entry.variant;
      search(
          entry, since, [&](NodeId node) { return is_matchable(node); },
          [&](const Site& site) { visit(variant, site); });
    }
  }
}

std::vector<SiteFinder::Member> SiteFinder::members(
    const Case& entry, const egraph::NodeFilter& filter,
    const std::function<bool(ClassId)>& wanted) const {
  const Variant& variant = entry.variant.value();
  std::size_t root = variant.steps.size() - 1;
  if (collector_ != nullptr)
    root = variant.step_named(collector_->value.args[0].args[0].name + "[0]").value_or(root);
  std::vector<Member> found;
  search(entry, 0, filter, [&](const Site& site) {
    const ClassId eclass = graph_.engine().class_of(site[root]);
    if (!wanted(eclass)) return;
    Chooser chooser;
    do {
      Attempt attempt(graph_, rule_, variant, site, chooser);
      if (attempt.matches()) found.emplace_back(site, eclass, attempt.shared_key());
    } while (chooser.next());
  });
  // The model's own order is the one in which a Concat is likely to read them.
  std::ranges::stable_sort(found, {}, [&](const Member& member) { return member.site[root]; });
  return found;
}

void SiteFinder::find_siblings(Case& entry, const std::vector<bool>& focus, const Visit& visit) {
  const auto in_focus = [&](NodeId node) {
    return index(node) < focus.size() && focus[index(node)] && is_matchable(node);
  };
  const std::vector<Member> found = members(entry, in_focus, [](ClassId) { return true; });
  std::map<std::vector<std::uint64_t>, std::size_t> group_of;
  std::vector<std::vector<const Member*>> groups;
  std::unordered_set<ClassId> taken;
  for (const Member& member : found) {
    if (!taken.insert(member.eclass).second) continue;
    const auto [known, is_new] = group_of.try_emplace(member.key, groups.size());
    if (is_new || std::ssize(groups[known->second]) == rule_.scope.arity) {
      known->second = groups.size();
      groups.emplace_back();
    }
    groups[known->second].push_back(&member);
  }
  for (const auto& group : groups) {
    if (group.size() > 1) visit_group(entry, group, {}, visit);
  }
}

void SiteFinder::find_collected(Case& entry, const Visit& visit) {
  const tensor::Operator* definition = tensor::find_operator(collector_->value.name);
  for (std::size_t i = 0; i < rule_.choices.size(); ++i) {
    if (rule_.choices[i].name == collector_->value.name) definition = entry.choice.operators[i];
  }
  std::vector<NodeId> collectors = graph_.engine().nodes_with(TensorEGraph::code_of(*definition));
  std::erase_if(collectors, [&](NodeId node) {
    const auto arity = std::ssize(graph_.engine().node(node).children);
    return arity < 2 || arity > rule_.scope.arity || !is_matchable(node);
  });
  std::unordered_map<ClassId, std::vector<const Member*>> by_class;
  for (const NodeId node : collectors) {
    for (const ClassId operand : graph_.operands(node)) by_class.try_emplace(operand);
  }
  const std::vector<Member> found = members(
      entry, [&](NodeId node) { return is_matchable(node); },
      [&](ClassId eclass) { return by_class.contains(eclass); });
  for (const Member& member : found) by_class[member.eclass].push_back(&member);
  for (const NodeId node : collectors) {
    const std::vector<ClassId> operands = graph_.operands(node);
    for (const Member* first : by_class[operands[0]]) {
      std::vector<const Member*> group = {first};
      for (const ClassId operand : std::span(operands).subspan(1)) {
        const auto agreeing = std::ranges::find(by_class[operand], first->key, &Member::key);
        if (agreeing != by_class[operand].end()) group.push_back(*agreeing);
      }
      if (group.size() == operands.size()) visit_group(entry, group, node, visit);
    }
  }
}

void SiteFinder::visit_group(Case& entry, std::span<const Member* const> group, NodeId collector,
                             const Visit& visit) {
  VariantChoice choice = entry.choice;
  choice.members = static_cast<int>(group.size());
  const auto [known, is_new] = entry.groups.try_emplace(choice.members);
  auto& variant = known->second;
  if (is_new) variant = make_variant(rule_, choice);
  if (!variant || !entry.variant) return;
  Site site;
  for (const Step& step : variant->steps) {
    const auto in_member = entry.variant->step_named(first_member_name(step.name));
    site.push_back(in_member ? group[member_of(step.name).value_or(0)]->site[*in_member]
                             : collector);
  }
  visit(*variant, site);
}

}  // namespace onnxsat::rules
