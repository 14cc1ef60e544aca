#include "verify/model/inquiry.h"

#include <algorithm>

namespace onnxsat::verify {

void Inquiry::assume(const std::string& assumption) {
  if (!std::ranges::contains(assumptions, assumption)) assumptions.push_back(assumption);
}

void Inquiry::tell(const std::string& progress) const {
  if (options.progress) options.progress(progress);
}

}  // namespace onnxsat::verify
