#pragma once

// The searches of a model's graphs. Each body has an e-graph of its own, and takes its best form
// before the graph around it is searched. The main graph's e-graph is kept, to offer candidates.

#include <compare>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "optimizer/job.h"
#include "optimizer/search.h"

namespace onnxsat::optimizer {

// A rule at a node of the job's graph. It means the same in every proposal of that job.
struct Rewrite {
  const rules::Rule* rule = nullptr;
  // Graphs are counted in the order of their searches.
  int graph = 0;
  // The node's name, or else its output's.
  std::string node;
  std::size_t position = 0;

  auto operator<=>(const Rewrite&) const = default;
};

// For finding out which rewrite is wrong.
struct Experiment {
  // If set, there are no other rewrites. It must outlive the proposal.
  const std::set<Rewrite>* only = nullptr;
  // Each value takes its newest form, so that a rewrite shows even where it does not yet pay.
  bool newest_forms = false;
  // A way out that is not to be taken.
  const rules::Rule* without = nullptr;
};

class Proposal {
 public:
  // Saturates and selects. The job must outlive the proposal.
  static Proposal search(const Job& job, const Experiment& experiment = {});

  [[nodiscard]] const Job& job() const { return *job_; }
  [[nodiscard]] Search& main() const { return *main_; }
  // How often each rule was applied on the way to the selections.
  [[nodiscard]] std::map<std::string, int> rules_used() const;
  // Those on the way to the selections, and all that were made. Each once, the earliest first.
  [[nodiscard]] std::vector<Rewrite> rewrites_used() const;
  [[nodiscard]] std::vector<Rewrite> rewrites_made() const;
  // Those of rewrites_used() that the hard limits or the opset forced.
  [[nodiscard]] std::vector<Rewrite> rewrites_forced() const;

 private:
  struct Record {
    std::map<std::string, int> rules_used;
    std::vector<Rewrite> used, made, forced;

    void add(const Search& search, int graph);
  };

  Proposal(const Job& job, const Experiment& experiment) : job_(&job), experiment_(experiment) {}
  std::unique_ptr<Search> search_graph(tensor::Graph graph, std::int64_t spare_bytes,
                                       std::optional<rules::Surroundings> surroundings);
  tensor::Body best_form(const tensor::Graph& body, rules::Surroundings surroundings);
  [[nodiscard]] Record record() const;

  const Job* job_;
  Experiment experiment_;
  int bodies_searched_ = 0;
  Record bodies_;
  std::unique_ptr<Search> main_;
};

}  // namespace onnxsat::optimizer
