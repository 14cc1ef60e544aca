#pragma once

// Which runner goes with which target. Everything here throws Error.

#include <memory>
#include <optional>
#include <string>

#include "cost/target/target.h"
#include "runtime/runner.h"

namespace onnxsat::cost {

constexpr const char* kDefaultTarget = "ort-cpu";

// The built-in target for the runner's runtime, or else for its kind of device.
std::string target_for(const runtime::RunnerIdentity& runner);

// What times a target if the user names no runner. A profile never starts a command.
std::shared_ptr<runtime::Runner> default_runner(const Profile& profile,
                                                std::optional<double> patience = std::nullopt);

// Throws unless the runner's times say something of the target.
void require_match(const Profile& profile, const runtime::RunnerIdentity& runner);

}  // namespace onnxsat::cost
