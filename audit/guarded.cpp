#include "audit/guarded.h"

#include "runtime/isolation.h"

namespace onnxsat::audit {

std::vector<Answer> run_guarded(std::size_t count, double seconds,
                                const std::function<std::string(std::size_t)>& work) {
  std::vector<Answer> answers;
  const auto do_the_rest = [&](const runtime::Supervisor& supervisor) {
    for (std::size_t i = answers.size(); i < count; ++i) {
      supervisor.allow(seconds);
      try {
        supervisor.tell("+" + work(i));
      } catch (const std::exception& failure) {
        supervisor.tell(std::string("-") + failure.what());
      }
    }
    return std::string();
  };
  const auto listen = [&](std::string_view message) {
    answers.emplace_back(message.starts_with('+'), std::string(message.substr(1)));
  };
  while (answers.size() < count) {
    const runtime::IsolatedResult result = runtime::run_supervised(do_the_rest, listen);
    if (answers.size() < count) answers.emplace_back(false, result.crash);
  }
  return answers;
}

}  // namespace onnxsat::audit
