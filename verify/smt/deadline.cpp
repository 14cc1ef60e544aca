#include "verify/smt/deadline.h"

#include <algorithm>
#include <chrono>

namespace onnxsat::verify {
namespace {

double clock_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::optional<double>& current_deadline() {
  thread_local std::optional<double> end;
  return end;
}

}  // namespace

Deadline::Deadline(std::optional<double> seconds) : outer_(current_deadline()) {
  if (!seconds) return;
  const double end = clock_seconds() + *seconds;
  current_deadline() = std::min(end, outer_.value_or(end));
}

Deadline::~Deadline() { current_deadline() = outer_; }

std::optional<double> Deadline::seconds_left() {
  return current_deadline().transform([](double end) { return end - clock_seconds(); });
}

void Deadline::check() {
  if (has_passed()) throw TooHard(std::string(kOutOfTime));
}

}  // namespace onnxsat::verify
