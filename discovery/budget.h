#pragma once

// Work is counted and not timed, so that a search repeats. A unit is meant to be about a
// nanosecond.

#include <cstdint>
#include <functional>
#include <type_traits>

namespace onnxsat::discovery {

class Budget {
 public:
  // What each step counts as.
  static constexpr std::int64_t kInstruction = 4;
  static constexpr std::int64_t kForm = 20;
  static constexpr std::int64_t kCompileStep = 35;
  static constexpr std::int64_t kTuple = 50;
  static constexpr std::int64_t kOffer = 400;
  static constexpr std::int64_t kStore = 700;
  static constexpr std::int64_t kMeaning = 8'000;
  static constexpr std::int64_t kPrice = 30'000;

  explicit Budget(std::function<bool()> should_stop) : should_stop_(std::move(should_stop)) {}

  // Runs a step until it ends, or until the work so far is over `limit`.
  void run_until(std::int64_t limit, const std::function<void()>& step) {
    limit_ = limit;
    next_check_ = 0;
    try {
      step();
    } catch (const Exhausted&) {
      return;
    }
  }

  // May end the step at hand.
  void spend(std::int64_t work) {
    constexpr std::int64_t kBetweenChecks = 500'000;
    spent_ += work;
    if (spent_ < next_check_) return;
    if (spent_ > limit_ || (should_stop_ && should_stop_())) end_step();
    next_check_ = spent_ + kBetweenChecks;
  }
  [[noreturn]] static void end_step() { throw Exhausted(); }

  // These two never end it. The second is for a call that counts its steps as Program does.
  void note(std::int64_t work) { spent_ += work; }
  template <typename Call>
  std::invoke_result_t<Call, std::int64_t&> compiling(const Call& call) {
    std::int64_t steps = 0;
    auto result = call(steps);
    spent_ += steps * kCompileStep;
    return result;
  }

  [[nodiscard]] std::int64_t spent() const { return spent_; }

 private:
  struct Exhausted {};

  std::function<bool()> should_stop_;
  std::int64_t spent_ = 0;
  std::int64_t limit_ = 0;
  std::int64_t next_check_ = 0;
};

}  // namespace onnxsat::discovery
