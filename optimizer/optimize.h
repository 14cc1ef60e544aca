#pragma once

#include <map>
#include <memory>
#include <string>

#include "cost/model/estimate.h"
#include "optimizer/search.h"

namespace onnxsat::optimizer {

// A model's size and modelled cost.
struct Figures {
  std::int64_t nodes = 0;
  std::int64_t bytes = 0;
  // How many nodes of each operator, with those of bodies.
  std::map<std::string, std::int64_t> operators;
  // The model in normal form, which is what `estimate` speaks of.
  tensor::Graph graph;
  cost::Estimate estimate;
  // The typical sizes that the estimate was given, by symbol.
  std::map<std::string, std::int64_t> sizes;
};

// The context's opset is taken from the model. With `inputs`, it is run for the sizes that depend
// on data.
Figures figures_of(const tensor::Model& model, cost::Context context,
                   const runtime::NamedTensors& inputs = {});

// One model's way through the pipeline. It keeps its main graph's e-graph, for explanations.
class Optimization {
 public:
  // Does all the work. Throws Error.
  Optimization(tensor::Model input, Options options);
  Optimization(const Optimization&) = delete;
  Optimization& operator=(const Optimization&) = delete;
  ~Optimization() = default;

  // With its initializers settled.
  [[nodiscard]] const tensor::Model& input() const { return input_; }
  [[nodiscard]] const tensor::Model& output() const { return output_; }
  [[nodiscard]] const Figures& before() const { return before_; }
  [[nodiscard]] const Figures& after() const { return after_; }
  // How many initializers were inputs, and are now constants.
  [[nodiscard]] int initializers_frozen() const { return initializers_frozen_; }
  // How often each rule was applied on the way to the output.
  [[nodiscard]] std::map<std::string, int> rules_used() const;
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] Search& search() const { return *search_; }

  [[nodiscard]] Figures figures(const tensor::Model& model) const;
  // The model that other choices of search().snapshot() give; nothing if it is damaged or too
  // large.
  [[nodiscard]] std::optional<tensor::Model> variant(const tensor::Choices& choices) const;
  // Makes that the output. False if there is none.
  bool adopt(const tensor::Choices& choices);
  // Makes the input the output.
  void keep_input();

 private:
  tensor::Graph with_optimized_bodies(tensor::Graph graph);
  tensor::Body optimize_body(const tensor::Body& body);
  void finish();
  [[nodiscard]] tensor::Model lowered(tensor::Graph graph) const;
  void set_output(tensor::Model model);
  [[nodiscard]] bool is_no_worse() const;

  tensor::Model input_;
  Options options_;
  // Without the sizes that were observed, whose symbols mean something in one graph only.
  cost::Context given_context_;
  bool converts_opset_ = false;
  std::int64_t size_limit_ = 0;
  int initializers_frozen_ = 0;
  Figures before_;
  Figures after_;
  std::unique_ptr<Search> search_;
  std::map<std::string, int> rules_used_in_bodies_;
  bool keeps_input_ = false;
  tensor::Model output_;
};

// The error for a result that failed the check.
std::string difference_message(const std::string& model, const std::string& difference);

}  // namespace onnxsat::optimizer
