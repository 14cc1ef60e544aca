#include "frontend/proto/origin.h"

#include <filesystem>

#include "frontend/proto/messages.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {

Origin Origin::of(const tensor::Model& model) {
  Origin origin;
  const auto extras = unpack<onnx::ModelProto>(model.extras);
  for (const auto& entry : extras.graph().metadata_props()) {
    if (entry.key() == "path") origin.path = entry.value();
    if (entry.key() == "bytes") origin.bytes = std::stoll(entry.value());
    if (entry.key() == "data") origin.data_files.push_back(entry.value());
    if (entry.key() == "lost") origin.losses.in_any_form = entry.value();
    if (entry.key() == "lost in text") origin.losses.in_text = entry.value();
    if (entry.key() == "training") origin.has_training_info = true;
  }
  return origin;
}

void Origin::attach_to(tensor::Model& model) const {
  onnx::ModelProto extras;
  const auto add = [&](const char* key, const std::string& value) {
    auto& entry = *extras.mutable_graph()->add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  };
  add("path", path);
  add("bytes", std::to_string(bytes));
  for (const std::string& file : data_files) add("data", file);
  add("lost", losses.in_any_form);
  add("lost in text", losses.in_text);
  if (has_training_info) add("training", "");
  // Joining two messages merges them.
  model.extras += extras.SerializeAsString();
}

bool Origin::is_at(const std::string& file) const {
  std::error_code ignored;
  return std::filesystem::equivalent(path, file, ignored);
}

std::string Origin::loss_at(const std::string& file, bool as_text) const {
  if (has_training_info) {
    throw Error(path,
                "its training_info names weights and tensors that a rewritten model would not "
                "have; optimize a copy without it");
  }
  std::error_code ignored;
  for (const std::string& data : data_files) {
    if (std::filesystem::equivalent(data, file, ignored))
      throw Error(file, "cannot write it: it holds the weights of " + io::printable(path));
  }
  const std::string& loss = as_text ? losses.in_text : losses.in_any_form;
  if (!loss.empty() && is_at(file))
    throw Error(file, "replacing it would lose " + loss + "; write the result to another file");
  return loss;
}

}  // namespace onnxsat::frontend::proto
