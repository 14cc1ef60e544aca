#include "optimizer/proposal.h"

#include <algorithm>

#include "tensor/bodies.h"

namespace onnxsat::optimizer {
namespace {

// The source's e-node that `node` is, or that rules made it from.
rules::NodeId ancestor_of(const Search& search, rules::NodeId node) {
  const auto& applications = search.saturator().applications();
  while (!search.egraph().is_original(node)) {
    const auto maker =
        std::ranges::upper_bound(applications, index(node), {}, &rules::Application::end_added);
    if (maker == applications.end() || maker->first_added > index(node)) break;
    node = maker->results[0].first;
  }
  return node;
}

Rewrite rewrite_at(const Search& search, int graph, const rules::Rule& rule, rules::NodeId root) {
  const tensor::Graph& source = search.egraph().source();
  const auto [node, value] = search.egraph().origin(ancestor_of(search, root));
  if (node == nullptr) return {&rule, graph};
  std::string name = node->name;
  if (name.empty() && value != tensor::kAbsent) name = source[value].name;
  return {&rule, graph, name.empty() ? node->op.type : name,
          static_cast<std::size_t>(node - source.nodes.data())};
}

std::vector<Rewrite> without_repeats(const std::vector<Rewrite>& rewrites) {
  std::set<Rewrite> seen;
  std::vector<Rewrite> distinct;
  for (const Rewrite& rewrite : rewrites) {
    if (seen.insert(rewrite).second) distinct.push_back(rewrite);
  }
  return distinct;
}

}  // namespace

void Proposal::Record::add(const Search& search, int graph) {
  const auto& applications = search.saturator().applications();
  const auto list = [&](const rules::Application& application, std::vector<Rewrite>& rewrites) {
    for (const auto& [root, result] : application.results)
      rewrites.push_back(rewrite_at(search, graph, *application.rule, root));
  };
  for (const rules::Application& application : applications) list(application, made);
  for (const std::size_t position :
       search.snapshot().applications_used(search.selection().choices, applications)) {
    ++rules_used[applications[position].rule->name];
    list(applications[position], used);
    if (position < search.forced_applications()) list(applications[position], forced);
  }
}

Proposal Proposal::search(const Job& job, const Experiment& experiment) {
  Proposal proposal(job, experiment);
  proposal.main_ = proposal.search_graph(job.graph, job.spare_bytes(), std::nullopt);
  return proposal;
}

std::unique_ptr<Search> Proposal::search_graph(tensor::Graph graph, std::int64_t spare_bytes,
                                               std::optional<rules::Surroundings> surroundings) {
  std::optional<rules::ValueAnalysis> values;
  for (std::size_t node = 0; node < graph.nodes.size(); ++node) {
    for_each_body(graph.nodes[node].op, [&](tensor::Body& body) {
      if (!values) values.emplace(graph, surroundings);
      body = best_form(*body, values->around(graph, node, *body));
    });
  }
  auto search = std::make_unique<Search>(std::move(graph), job_->input, job_->options, spare_bytes,
                                         std::move(surroundings));
  if (experiment_.only != nullptr) {
    search->forbid([own = search.get(), number = bodies_searched_, only = experiment_.only](
                       const rules::Rule& rule, rules::NodeId root) {
      return !only->contains(rewrite_at(*own, number, rule, root));
    });
  }
  search->leave_out(experiment_.without);
  search->run();
  if (experiment_.newest_forms) search->adopt(search->newest_choices());
  return search;
}

tensor::Body Proposal::best_form(const tensor::Graph& body, rules::Surroundings surroundings) {
  const std::unique_ptr<Search> search =
      search_graph(body, job_->spare_bytes(body), std::move(surroundings));
  auto best = std::make_shared<const tensor::Graph>(search->best());
  bodies_.add(*search, bodies_searched_++);
  return best;
}

Proposal::Record Proposal::record() const {
  Record all = bodies_;
  all.add(*main_, bodies_searched_);
  return all;
}

std::map<std::string, int> Proposal::rules_used() const { return record().rules_used; }

std::vector<Rewrite> Proposal::rewrites_used() const { return without_repeats(record().used); }

std::vector<Rewrite> Proposal::rewrites_made() const { return without_repeats(record().made); }

std::vector<Rewrite> Proposal::rewrites_forced() const { return without_repeats(record().forced); }

}  // namespace onnxsat::optimizer
