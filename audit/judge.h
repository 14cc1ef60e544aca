#pragma once

// Runs the tool on probes, and says which it gets wrong.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audit/probe.h"
#include "audit/tool.h"

namespace onnxsat::audit {

enum class Kind : std::uint8_t { wrong, invalid, crash };
std::string to_string(Kind kind);

struct Fault {
  Kind kind;
  std::string message;
  // Inputs that show it.
  runtime::NamedTensors inputs;
  // The prover found them, where the probe's own data showed nothing.
  bool by_proof = false;
  // The result declares an input more narrowly, which is one cause whatever the operators are.
  bool narrows_input = false;
};

struct Verdict {
  std::optional<Fault> fault;
  // If the tool changed the probe: the operators that it took out and put in.
  std::optional<std::string> change;
  bool proved = false;
  // False if the probe itself failed or was slow in ONNX Runtime, which says nothing of the tool.
  bool judged = true;
};

struct Trial {
  ToolRun run;
  // The tool gave no model at all, so that nothing tells which probe is to blame.
  std::optional<Fault> failure;
  // Otherwise, one for each probe.
  std::vector<Verdict> verdicts;

  // Of a trial of one probe.
  [[nodiscard]] std::optional<Fault> fault() const { return failure ? failure : verdicts[0].fault; }
};

class Judge {
 public:
  explicit Judge(Tool& tool) : tool_(tool) {}

  // One run of the tool, on probes of one opset. Unless `thorough`, a kind of change goes to the
  // prover only the first few times that it is seen.
  Trial try_out(std::span<const Probe> probes, bool thorough);

 private:
  Tool& tool_;
  std::map<std::string, int> proofs_;
};

}  // namespace onnxsat::audit
