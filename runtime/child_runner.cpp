// Our end of the protocol in docs/runners.md: a line of JSON each way, with models and inputs as
// files. The other end is the user's, so nothing that it says is taken on trust.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "frontend/model_file.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/hash.h"
#include "io/process.h"
#include "io/temporary_folder.h"
#include "io/wording.h"
#include "runtime/npz.h"
#include "runtime/runner.h"

namespace onnxsat::runtime {
namespace {

using Message = nlohmann::json;

constexpr int kProtocolVersion = 1;
constexpr double kGreetingSeconds = 30;
// Some runtimes compile a model for minutes.
constexpr double kAnswerSeconds = 600;
constexpr double kFarewellSeconds = 2;
constexpr double kLongestRunSeconds = 1e5;
constexpr std::size_t kQuotedBytes = 200;
constexpr std::size_t kQuotedLogLines = 6;
constexpr std::string_view kScriptSuffix = "_runner.py";

// By file name.
const std::map<std::string_view, std::string_view>& runner_scripts() {
  static const std::map<std::string_view, std::string_view> kScripts = {
#include "runner_scripts.inc"
  };
  return kScripts;
}

std::string script_of(std::string_view name) {
  return fmt::format("{}{}", name.substr(0, name.find(':')), kScriptSuffix);
}

// The scripts go into the folder, so that Python looks for their imports there, and not where the
// user happens to be.
std::vector<std::string> builtin_command(std::string_view name, const io::TemporaryFolder& folder) {
  const io::FileGuard apart;
  for (const auto& [file, text] : runner_scripts()) io::write_file(folder.file(file), text);
  const char* python = std::getenv("ONNXSAT_PYTHON");
  std::vector<std::string> words = {python != nullptr && *python != '\0' ? python : "python3", "-B",
                                    folder.file(script_of(name))};
  if (name.contains(':')) words.emplace_back(name.substr(name.find(':') + 1));
  return words;
}

std::string hint_at_builtins(std::string_view typed) {
  std::vector<std::string> names;
  for (const std::string_view file : std::views::keys(runner_scripts())) {
    if (file.ends_with(kScriptSuffix))
      names.emplace_back(file, 0, file.size() - kScriptSuffix.size());
  }
  const std::string hint = io::did_you_mean(typed.substr(0, typed.find(':')), names);
  return hint.empty() ? fmt::format("; the built-in runners are {}", fmt::join(names, " and "))
                      : hint;
}

class ChildRunner final : public Runner {
 public:
  ChildRunner(const std::string& name, std::optional<double> patience)
      : place_(fmt::format("the runner '{}'", io::printable(name))),
        patience_(patience.value_or(kAnswerSeconds)) {
    start(name);
    const Message greeting = hear(patience.value_or(kGreetingSeconds), "greeting");
    if (greeting.contains("error")) fail(io::printable(text_in(greeting, "error")));
    if (greeting.value("version", Message()) != kProtocolVersion)
      reject(fmt::format("its greeting must have \"version\": {}", kProtocolVersion));
    identity_ = {text_in(greeting, "runtime"), text_in(greeting, "device")};
    for (char& letter : identity_.device)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (identity_.runtime.empty()) reject("its greeting must name its \"runtime\"");
    const std::string setting = text_in(greeting, "setting");
    identity_.description = identity_.runtime + (setting.empty() ? "" : " " + setting);
    // Two commands may greet alike, and time on different boards.
    identity_.setting = fmt::format("{:.40} {:016x}", identity_.runtime,
                                    io::stable_hash(name + '\n' + greeting.dump()));
    if (is_builtin_runner(name)) identity_.builtin_name = name;
    writes_graphs_ = greeting.value("writes_graphs", Message()) == true;
  }
  ChildRunner(const ChildRunner&) = delete;
  ChildRunner& operator=(const ChildRunner&) = delete;
  ~ChildRunner() override { process_->finish(kFarewellSeconds); }

  [[nodiscard]] const RunnerIdentity& identity() const override { return identity_; }
  [[nodiscard]] bool is_linked() const override { return false; }
  std::unique_ptr<TimedModel> load(const tensor::Model& model, const NamedTensors& inputs,
                                   int threads) override;

  std::optional<tensor::Model> executed(const tensor::Model& model) override {
    if (!writes_graphs_) return std::nullopt;
    const io::FileGuard apart;
    const io::TemporaryFolder folder;
    frontend::write_model(model, folder.file("model.onnx"));
    ask({{"model", folder.file("model.onnx")}, {"write_graph", folder.file("graph.onnx")}});
    return frontend::read_model(folder.file("graph.onnx"));
  }

  double seconds_for(const Message& request) {
    const Message answer = ask(request);
    const Message seconds = answer.value("seconds", Message());
    if (!seconds.is_number() || seconds <= 0 || seconds > kLongestRunSeconds)
      reject("\"seconds\" must be a number above 0, and at most a day");
    return seconds.get<double>();
  }

  // Runners may keep models by their paths, and a folder's name may come again.
  std::string fresh_name() { return fmt::format("model{}", ++models_); }

 private:
  void start(const std::string& name) {
    const bool is_builtin = is_builtin_runner(name);
    const auto words =
        is_builtin ? builtin_command(name, folder_) : io::split_command(name, place_);
    try {
      process_ = std::make_unique<io::Process>(words, folder_.file("log"),
                                               io::Process::Streams::conversation, place_);
    } catch (const Error& error) {
      const bool is_bare = words.size() == 1 && !name.contains('/');
      throw RunnerFailure(place_, error.cause() + (is_builtin ? "; set ONNXSAT_PYTHON to a Python"
                                                   : is_bare  ? hint_at_builtins(name)
                                                              : ""));
    }
  }

  [[noreturn]] void fail(std::string cause) {
    process_->finish(0);
    const std::string log = process_->log_tail();
    auto lines = std::views::split(log, '\n') | std::ranges::to<std::vector<std::string>>();
    std::erase(lines, "");
    if (!lines.empty()) cause += "; it last printed:";
    for (const std::string& line : std::span(lines).last(std::min(lines.size(), kQuotedLogLines)))
      cause += "\n  " + io::printable(line);
    failure_ = cause;
    throw RunnerFailure(place_, cause);
  }

  [[noreturn]] void reject(std::string_view fault) {
    fail(fmt::format("it said '{}', but {}", io::printable(last_line_.substr(0, kQuotedBytes)),
                     fault));
  }

  std::string text_in(const Message& message, const std::string& key) {
    const Message text = message.value(key, Message(""));
    if (!text.is_string()) reject(fmt::format("\"{}\" must be a string", key));
    return text.get<std::string>();
  }

  Message hear(double seconds, std::string_view what) {
    const io::Process::Heard heard = process_->hear(seconds);
    if (heard.has_hung_up) {
      const std::string end = process_->finish(kFarewellSeconds);
      fail(fmt::format("it gave no {}, and {}", what, end.empty() ? "it ended" : end));
    }
    if (!heard.line) {
      fail(
          fmt::format("it gave no {} within {:g} s; it must write and flush a line, and "
                      "--runner-timeout allows it longer",
                      what, seconds));
    }
    last_line_ = *heard.line;
    // Nothing nests in the protocol, and a deep value would overflow the stack when it is quoted.
    const auto flat = [](int depth, Message::parse_event_t, const Message&) { return depth < 2; };
    Message message = Message::parse(last_line_, flat, false);
    if (!message.is_object() && last_line_.starts_with('{'))
      reject("that is no valid JSON, which has double quotes and numbers such as 0.5");
    if (!message.is_object())
      reject("each line must be a JSON object; other text belongs on standard error");
    // Serializers write a field that is not set so.
    for (auto entry = message.begin(); entry != message.end();)
      entry = entry->is_null() ? message.erase(entry) : std::next(entry);
    return message;
  }

  Message ask(const Message& request) {
    if (!failure_.empty()) throw RunnerFailure(place_, failure_);
    // Its answers would from here on be taken for those to other questions.
    if (const auto early = process_->hear(0).line) {
      last_line_ = *early;
      reject("nothing had been asked");
    }
    process_->say(request.dump(-1, ' ', false, Message::error_handler_t::replace));
    Message answer = hear(patience_, "answer");
    if (answer.contains("error"))
      throw Error(place_, "it cannot run the model: " + io::printable(text_in(answer, "error")));
    return answer;
  }

  std::string place_;
  double patience_;
  io::TemporaryFolder folder_;
  std::unique_ptr<io::Process> process_;
  RunnerIdentity identity_;
  bool writes_graphs_ = false;
  int models_ = 0;
  std::string last_line_;
  std::string failure_;
};

class ModelOnDisk final : public TimedModel {
 public:
  ModelOnDisk(ChildRunner& runner, const tensor::Model& model, const NamedTensors& inputs,
              int threads)
      : runner_(runner) {
    // These files are no inputs or outputs of the run.
    const io::FileGuard apart;
    const std::string stem = folder_.file(runner.fresh_name());
    frontend::write_model(model, stem + ".onnx");
    write_npz(inputs, stem + ".npz");
    request_ = {{"model", stem + ".onnx"}, {"inputs", stem + ".npz"}, {"threads", threads}};
  }

  double time(int runs) override {
    request_["runs"] = runs;
    return runner_.seconds_for(request_);
  }

 private:
  ChildRunner& runner_;
  io::TemporaryFolder folder_;
  Message request_;
};

std::unique_ptr<TimedModel> ChildRunner::load(const tensor::Model& model,
                                              const NamedTensors& inputs, int threads) {
  return std::make_unique<ModelOnDisk>(*this, model, inputs, threads);
}

}  // namespace

bool is_builtin_runner(std::string_view name) { return runner_scripts().contains(script_of(name)); }

std::shared_ptr<Runner> start_runner(const std::string& name_or_command,
                                     std::optional<double> patience) {
  return std::make_shared<ChildRunner>(name_or_command, patience);
}

}  // namespace onnxsat::runtime
