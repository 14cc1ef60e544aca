#include "cost/measuring/runner_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "cost/target/profile.h"
#include "io/wording.h"

namespace onnxsat::cost {
namespace {

constexpr std::string_view kPlainDevice = "cpu";

// A profile of one device may call it anything, so there the name says nothing.
bool has_accelerator(const Profile& profile) { return profile.devices.size() > 1; }

// A device that the profile or the runner names in words of its own may be any.
bool may_be_its_accelerator(const Profile& profile, const std::string& device) {
  const auto is_known_kind = [](const std::string& name) { return name == "gpu" || name == "npu"; };
  const std::string& own = profile.devices.back().name;
  return device != kPlainDevice && (device == own || !is_known_kind(device) || !is_known_kind(own));
}

std::string what_it_is_for(const Profile& profile) {
  return fmt::format(
      "the target '{}' is for {}", io::printable(profile.name),
      profile.runtime.empty()
          ? fmt::format("the device '{}'", io::printable(profile.devices.back().name))
          : io::printable(profile.runtime));
}

}  // namespace

std::string target_for(const runtime::RunnerIdentity& runner) {
  const std::vector<std::string> names = builtin_profiles();
  for (const std::string& name : names) {
    if (load_profile(name)->runtime == runner.runtime) return name;
  }
  const bool has_model =
      std::ranges::contains(names, runner.device) && has_accelerator(*load_profile(runner.device));
  return has_model ? runner.device : "generic";
}

std::shared_ptr<runtime::Runner> default_runner(const Profile& profile,
                                                std::optional<double> patience) {
  if (runtime::is_builtin_runner(profile.runner))
    return runtime::start_runner(profile.runner, patience);
  if (!profile.runner.empty()) {
    throw Error("", fmt::format("the target '{}' was calibrated through {}; pass that as --runner",
                                io::printable(profile.name), io::printable(profile.runner)));
  }
  std::shared_ptr<runtime::Runner> linked = runtime::linked_runner();
  if (profile.runtime.empty() ? !has_accelerator(profile)
                              : profile.runtime == linked->identity().runtime) {
    return linked;
  }
  if (runtime::is_builtin_runner(profile.runtime))
    return runtime::start_runner(profile.runtime, patience);
  throw Error("", fmt::format("{}, so it cannot be timed in {} on this CPU; pass a --runner that "
                              "reaches it",
                              what_it_is_for(profile), linked->identity().description));
}

void require_match(const Profile& profile, const runtime::RunnerIdentity& runner) {
  if (profile.skips_spellings && profile.runtime.empty()) {
    throw Error("", fmt::format("the target '{}' is for a model that is yet to be converted, so no "
                                "runtime's times speak for it",
                                io::printable(profile.name)));
  }
  const bool matches = profile.runtime.empty() ? !has_accelerator(profile) ||
                                                     may_be_its_accelerator(profile, runner.device)
                                               : profile.runtime == runner.runtime;
  if (matches) return;
  throw Error("--runner",
              fmt::format("it times {}{}, but {}; pass --target {}, or another runner",
                          io::printable(runner.runtime),
                          runner.device.empty() ? "" : " on a " + io::printable(runner.device),
                          what_it_is_for(profile), target_for(runner)));
}

}  // namespace onnxsat::cost
