#pragma once

// The user's command, which reads one model and writes another.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/graph.h"

namespace onnxsat::audit {

struct ToolRun {
  // If not empty, it wrote no model, and this is why: "it exited with status 1".
  std::string crash;
  // The end of what it printed.
  std::string log;
  // The file that it wrote, as it is and as read.
  std::string bytes;
  std::optional<tensor::Model> result;
  // Why that file is no model.
  std::string unreadable;
};

class Tool {
 public:
  // Words are split at spaces, and quotes and backslashes work as in a shell; nothing is expanded
  // but {in} and {out}. Without `seconds`, a run may take 60 s at first, and then 20 times as long
  // as the first did, but at least 10 s; and 0.1 s more for each node. Throws Error.
  Tool(std::string_view command, std::optional<double> seconds);

  // Throws Error if the command cannot be started.
  ToolRun run(const tensor::Model& model);
  [[nodiscard]] int runs() const { return runs_; }

 private:
  std::vector<std::string> words_;
  std::optional<double> seconds_;
  // The limit that the first run suggests.
  std::optional<double> usual_seconds_;
  int runs_ = 0;
};

}  // namespace onnxsat::audit
