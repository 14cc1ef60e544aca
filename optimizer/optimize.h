#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "optimizer/judge.h"

namespace onnxsat::optimizer {

// A gain that was given up, since the result failed the check with it.
struct Fallback {
  // Empty if the fault lay in no rule, so that the input was kept.
  std::string rule;
  // The input's name for it, or for its output. Empty if it is not known.
  std::string node;
  // A whole sentence, which names both.
  std::string message;
};

// What became of a model. It keeps its main graph's e-graph, for explanations.
class Optimization {
 public:
  Optimization(std::unique_ptr<const Job> job, Proposal proposal, Candidate result,
               verify::CheckResult check, std::vector<Fallback> fallbacks)
      : job_(std::move(job)),
        proposal_(std::move(proposal)),
        result_(std::move(result)),
        check_(std::move(check)),
        fallbacks_(std::move(fallbacks)) {}

  // With its initializers settled.
  [[nodiscard]] const tensor::Model& input() const { return job_->input; }
  [[nodiscard]] const tensor::Model& output() const { return result_.model; }
  [[nodiscard]] const Figures& before() const { return job_->before; }
  [[nodiscard]] const Figures& after() const { return result_.figures; }
  // The output's modelled cost in each of the job's samples.
  [[nodiscard]] const std::vector<double>& sample_costs() const { return result_.sample_costs; }
  // Of the output; passed or skipped.
  [[nodiscard]] const verify::CheckResult& check() const { return check_; }
  [[nodiscard]] const std::vector<Fallback>& fallbacks() const { return fallbacks_; }
  [[nodiscard]] const Tuning& tuning() const { return result_.tuning; }
  // How many initializers were inputs, and are now constants.
  [[nodiscard]] int initializers_frozen() const { return job_->initializers_frozen; }
  // How often each rule was applied on the way to the output.
  [[nodiscard]] std::map<std::string, int> rules_used() const {
    return result_.is_input ? std::map<std::string, int>() : proposal_.rules_used();
  }
  // Without the rules that were blamed.
  [[nodiscard]] const Options& options() const { return job_->options; }
  [[nodiscard]] const Proposal& proposal() const { return proposal_; }
  [[nodiscard]] const Search& search() const { return proposal_.main(); }
  [[nodiscard]] Figures figures(const tensor::Model& model) const { return job_->figures(model); }

 private:
  std::unique_ptr<const Job> job_;
  Proposal proposal_;
  Candidate result_;
  verify::CheckResult check_;
  std::vector<Fallback> fallbacks_;
};

// The whole pipeline. Throws Error for a bad model or option, and if no right model can be written
// in the opset that was asked for; BeyondLimits if none can be within the hard limits.
Optimization optimize(tensor::Model input, Options options);

}  // namespace onnxsat::optimizer
