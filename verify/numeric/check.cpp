// The check has three steps.
//
// 1. Find inputs that the first model accepts, and keep its results (reference.h).
// 2. Run the second model on them. Where a result differs, ask whether rounding noise moves the
//    first model as far (comparison.h).
// 3. Load the second model as users do, with the runtime's optimizations on.
//
// All of it happens in a child process. If the runtime crashes or spins on guessed inputs, the
// check starts again without them.

#include "verify/numeric/check.h"

#include <fmt/format.h>

#include <chrono>
#include <ranges>

#include "io/error.h"
#include "io/wording.h"
#include "verify/numeric/comparison.h"
#include "verify/numeric/findings.h"

namespace onnxsat::verify {
namespace {

using runtime::IsolatedResult;
using runtime::Overrun;
using tensor::Model;

constexpr std::size_t kMostCrashes = 8;
// Progress is the number of an attempt on the first model, one of comparison.h's, or this.
constexpr int kLoadingOptimized = -3;
// Starts a message that holds the result so far. Any other is a line of progress.
constexpr std::string_view kResultSoFar = "\n";

// Throws Error if it cannot.
void load_optimized(const Model& model) { const runtime::Session session(model, {.frugal = true}); }

class SupervisedCheck {
 public:
  SupervisedCheck(const Model& before, const Model& after, const Subjects& subjects,
                  const CheckOptions& options, const CheckResult& start)
      : before_(before), after_(after), subjects_(subjects), options_(options), start_(start) {}

  CheckResult run() {
    while (true) {
      known_ = start_;
      const IsolatedResult run =
          supervise([&](const auto& supervisor) { return to_fields(take_steps(supervisor)); });
      if (run.crash.empty()) return from_fields(run.answer);
      if (run.overrun == Overrun::deadline) return at_deadline();
      if (run.progress <= 0 || casualties_.size() == kMostCrashes) return after_crash(run);
      casualties_[run.progress] = run;
    }
  }

 private:
  IsolatedResult supervise(const std::function<std::string(const runtime::Supervisor&)>& work) {
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - started_;
    const auto listen = [&](std::string_view message) {
      if (message.starts_with(kResultSoFar)) {
        known_ = from_fields(message.substr(kResultSoFar.size()));
      } else if (options_.progress) {
        options_.progress(std::string(message));
      }
    };
    return runtime::run_supervised(work, listen, options_.time_limit.transform([&](double limit) {
      return limit - passed.count();
    }));
  }

  [[nodiscard]] CheckResult take_steps(const runtime::Supervisor& supervisor) const {
    CheckResult result = start_;
    const Reference reference =
        find_reference(subjects_, options_, casualties_, supervisor, result);
    if (reference.trials.empty()) return result;
    result = compare_with_reference(
        subjects_, reference, options_, supervisor, result, [&](const CheckResult& so_far) {
          supervisor.tell(std::string(kResultSoFar) + to_fields(so_far));
        });
    if (result.status == CheckStatus::failed || result.trials == 0) return result;
    supervisor.progress = kLoadingOptimized;
    supervisor.tell("checking: loading the second model with optimizations");
    try {
      load_optimized(after_);
    } catch (const Error& error) {
      throw std::runtime_error(error.cause());
    }
    return result;
  }

  CheckResult at_deadline() {
    if (known_.status == CheckStatus::passed) {
      known_.notes.emplace_back("the time limit ended the check early");
    } else {
      known_.message = "the time limit was reached before any output was compared";
    }
    return known_;
  }

  CheckResult after_crash(const IsolatedResult& run) {
    const std::string cause = io::printable(run.crash);
    if (run.progress == kLoadingOptimized) {
      const IsolatedResult first = supervise([&](const auto&) {
        load_optimized(before_);
        return std::string();
      });
      if (first.overrun == Overrun::deadline) {
        end_with(
            known_, CheckStatus::skipped,
            "the time limit was reached, and the second model does not load with optimizations: " +
                cause);
      } else if (first.crash.empty()) {
        end_with(known_, CheckStatus::failed,
                 "with its optimizations on, ONNX Runtime loads only the first model: " + cause);
      }
    } else if (run.progress == kRunningSecond) {
      end_with(known_, CheckStatus::failed,
               fmt::format("only the second model stops ONNX Runtime ({})", cause));
    } else if (run.progress == kExplaining) {
      end_with(known_, CheckStatus::failed,
               fmt::format("the outputs differ, and ONNX Runtime stopped on finding out why ({})",
                           cause));
    } else {
      end_with(known_, CheckStatus::skipped,
               fmt::format("the first model stops ONNX Runtime ({}); {}", cause, kAdvice));
    }
    return known_;
  }

  const Model& before_;
  const Model& after_;
  const Subjects& subjects_;
  const CheckOptions& options_;
  const CheckResult& start_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Casualties casualties_;
  // What the child last said.
  CheckResult known_;
};

CheckResult check_one_sample(const Model& before, const Model& after, const CheckOptions& options) {
  CheckResult start;
  const auto subjects = prepare_subjects(before, after, options, start);
  return subjects ? SupervisedCheck(before, after, *subjects, options, start).run() : start;
}

}  // namespace

std::string to_string(CheckStatus status) {
  if (status == CheckStatus::skipped) return "skipped";
  return status == CheckStatus::passed ? "passed" : "failed";
}

CheckResult check_numerically(const Model& before, const Model& after,
                              const CheckOptions& options) {
  CheckResult result = check_one_sample(before, after, options);
  for (const auto& [position, sample] : std::views::enumerate(options.hints.further_inputs)) {
    if (result.status != CheckStatus::passed) break;
    CheckOptions alone = options;
    alone.hints = {.inputs = sample};
    alone.only_inputs = true;
    CheckResult further = check_one_sample(before, after, alone);
    const std::string place = fmt::format("with --inputs number {}, ", position + 2);
    if (further.status == CheckStatus::failed) {
      further.message.insert(0, place);
      return further;
    }
    if (further.status == CheckStatus::skipped) result.notes.push_back(place + further.message);
    result.trials += further.trials;
    if (further.max_abs_error <= result.max_abs_error) continue;
    result.max_abs_error = further.max_abs_error;
    result.output = further.output;
    result.tolerance = further.tolerance;
  }
  return result;
}

}  // namespace onnxsat::verify
