#include "frontend/proto/losses.h"

#include <string_view>
#include <vector>

#include "frontend/proto/wire.h"

namespace onnxsat::frontend::proto {
namespace {

using google::protobuf::FieldDescriptor;
using AnyMessage = google::protobuf::Message;

template <typename... Types>
bool is_one_of(const AnyMessage& message) {
  return ((message.GetDescriptor() == Types::descriptor()) || ...);
}

bool has_unknown_field(const AnyMessage& message) {
  const auto& fields = message.GetReflection()->GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).number() != kPayloadField) return true;
  }
  return false;
}

bool text_lacks(const AnyMessage& message, const FieldDescriptor& field) {
  const std::string_view name = field.name();
  if (name == "doc_string" || name == "denotation") {
    return !is_one_of<onnx::ModelProto, onnx::FunctionProto>(message) &&
           !message.GetReflection()->GetString(message, &field).empty();
  }
  if (name == "metadata_props") return !is_one_of<onnx::ModelProto>(message);
  return name == "quantization_annotation" || name == "configuration" ||
         name == "device_configurations";
}

// `is_copied` is true within a function, which the binary form keeps as it is.
void find_losses_in(const AnyMessage& message, bool is_copied, Losses& losses) {
  is_copied |= is_one_of<onnx::FunctionProto>(message);
  if (has_unknown_field(message)) {
    losses.in_text = "fields that this version of ONNX does not know";
    if (!is_copied && !is_one_of<onnx::ModelProto>(message)) losses.in_any_form = losses.in_text;
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (!is_copied && field->name() == "device_configurations")
      losses.in_any_form = "the device_configurations of its nodes";
    if (losses.in_text.empty() && text_lacks(message, *field))
      losses.in_text = "the doc strings, metadata and annotations of its parts";
    if (field->type() != FieldDescriptor::TYPE_MESSAGE) continue;
    if (!field->is_repeated()) {
      find_losses_in(reflection.GetMessage(message, field), is_copied, losses);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      find_losses_in(reflection.GetRepeatedMessage(message, field, i), is_copied, losses);
  }
}

}  // namespace

Losses find_losses(const onnx::ModelProto& message) {
  Losses losses;
  find_losses_in(message, false, losses);
  if (!losses.in_any_form.empty()) losses.in_text = losses.in_any_form;
  return losses;
}

}  // namespace onnxsat::frontend::proto
