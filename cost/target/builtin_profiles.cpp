#include <initializer_list>
#include <utility>

#include "cost/target/profile.h"

namespace onnxsat::cost {
namespace {

const std::initializer_list<std::pair<std::string_view, std::string_view>> kProfiles = {
#include "builtin_profiles.inc"
};

}  // namespace

std::vector<std::string> builtin_profiles() {
  std::vector<std::string> names;
  for (const auto& [name, text] : kProfiles) names.emplace_back(name);
  return names;
}

std::optional<std::string_view> builtin_profile_text(std::string_view name) {
  for (const auto& [known, text] : kProfiles) {
    if (known == name) return text;
  }
  return std::nullopt;
}

std::string_view profile_defaults_text() {
  return
#include "profile_defaults.inc"
      ;
}

}  // namespace onnxsat::cost
