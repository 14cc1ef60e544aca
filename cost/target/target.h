#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/missing_kernel.h"

namespace onnxsat::runtime {
class Runner;
}

namespace onnxsat::cost {

// All that is known of a runtime and its hardware; see profile.h and docs/targets.md.
struct Profile;
// The source of measured costs; see measured.h.
class KernelTimer;

// The names of those in cost/profiles.
std::vector<std::string> builtin_profiles();
// A built-in profile by its name, or a profile file. Throws Error.
std::shared_ptr<const Profile> load_profile(const std::string& name_or_path);
const std::string& name_of(const Profile& profile);
// The runtime that it describes, as a runner names it; empty if it is for no one runtime.
const std::string& runtime_of(const Profile& profile);
// The sizes from which rules are worth trying there, by the names that rules know them by.
const std::map<std::string, double>& thresholds_of(const Profile& profile);
// What must not be written for it. They last as long as the profile.
std::span<const tensor::MissingKernel> missing_kernels_of(const Profile& profile);

// Where a model will run, and on how much data.
struct Context {
  std::shared_ptr<const Profile> profile;
  // The version of the standard domain that the model is written in.
  int opset = 17;
  int threads = 1;
  // The typical size of each dynamic dimension, by its symbol's name. Others are assumed.
  std::map<std::string, std::int64_t> sizes;
  // If set, kernels are timed rather than modelled.
  std::shared_ptr<KernelTimer> timer;
  // What times models for this target. It is set only where something is to be timed.
  std::shared_ptr<runtime::Runner> runner;
};

}  // namespace onnxsat::cost
