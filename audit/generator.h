#pragma once

// Makes probes from rules. Each rule gives several sources: its left side, that without one of its
// conditions or against it, and that with a related operator in the place of one of its own.

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "audit/probe.h"
#include "specimen/drawing.h"

namespace onnxsat::audit {

class Generator {
 public:
  // Throws Error for a mistake in a rule.
  Generator(std::span<const rules::Rule> rules, std::uint64_t seed);

  // So many probes that run, of one opset; fewer only if the rules give hardly any.
  std::vector<Probe> next(std::size_t count);
  // A fault can only be where the tool does something, so every other probe comes from a source on
  // which it did. Each kind of change is as likely as any other.
  void note_change(const Probe& probe, const std::string& change);

  [[nodiscard]] const std::string& rule_of(const Probe& probe) const {
    return sources_[probe.source].rule.name;
  }

 private:
  struct Source {
    rules::Rule rule;
    rules::VariantChoice choice;
  };

  void add_sources(const rules::Rule& rule);
  std::size_t next_source();
  std::optional<Probe> draw(std::size_t source, int opset);

  specimen::Random random_;
  std::vector<Source> sources_;
  std::size_t turn_ = 0;
  std::map<std::string, std::vector<std::size_t>> by_change_;
};

}  // namespace onnxsat::audit
