#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "io/wording.h"
#include "rules/language/rule.h"

namespace onnxsat::cli {
namespace {

using rules::Rule;

std::string listing(const std::vector<const Rule*>& listed) {
  std::string text;
  std::vector<std::vector<std::string>> rows;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const Rule& rule = *listed[i];
    rows.push_back({"  " + rule.name,
                    rule.description + (rule.tested.empty() ? "" : " (tested, not proved)")});
    if (i + 1 < listed.size() && listed[i + 1]->group == rule.group) continue;
    const char* state = rule.fast_math ? " (only with --fast-math)" : "";
    text += fmt::format("{}{}\n{}\n", Console::styled(rule.group, Tone::heading), state,
                        table(rows, "ll"));
    rows.clear();
  }
  return text + fmt::format("{} rules. 'onnxsat rules NAME' shows the text of a rule or a group.",
                            listed.size());
}

std::string texts(const std::vector<const Rule*>& listed) {
  std::string text;
  for (const Rule* rule : listed) {
    text += fmt::format("{}# {}\n{}\n", text.empty() ? "" : "\n", rule->description,
                        rule->source->text.substr(rule->begin, rule->end - rule->begin));
  }
  return text;
}

class Rules : public Command {
 public:
  void declare(Parser& parser) override {
    parser.arguments("NAME", names_, "Show the text of these rules or groups");
  }

  ExitCode run(Console& console) override {
    const std::vector<const Rule*> listed = named();
    Json entries = Json::array();
    for (const Rule* rule : listed) {
      entries.push_back({{"name", rule->name},
                         {"group", rule->group},
                         {"description", rule->description},
                         {"scope", rule->describe_scope()},
                         {"tested", !rule->tested.empty()},
                         {"fast_math", rule->fast_math}});
    }
    console.print(names_.empty() ? listing(listed) : texts(listed));
    console.write_json({{"rules", entries}});
    return kDone;
  }

 private:
  [[nodiscard]] std::vector<const Rule*> named() const {
    std::vector<const Rule*> listed;
    std::vector<std::string> known;
    for (const Rule& rule : rules::builtin_rules()) {
      known.insert(known.end(), {rule.group, rule.name});
      const bool wanted =
          std::ranges::contains(names_, rule.name) || std::ranges::contains(names_, rule.group);
      if (wanted || names_.empty()) listed.push_back(&rule);
    }
    for (const std::string& name : names_) {
      if (std::ranges::contains(known, name)) continue;
      throw Error("", fmt::format("there is no group or rule '{}'{}", io::printable(name),
                                  io::did_you_mean(name, known)));
    }
    return listed;
  }

  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Command> rules_command() { return std::make_unique<Rules>(); }

}  // namespace onnxsat::cli
