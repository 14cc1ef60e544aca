#include "frontend/model_file.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>

#include <charconv>
#include <filesystem>
#include <set>

#include "frontend/proto/external_data.h"
#include "frontend/proto/limits.h"
#include "frontend/proto/messages.h"
#include "frontend/proto/origin.h"
#include "frontend/proto/wire.h"
#include "io/destination.h"
#include "io/error.h"
#include "io/file.h"
#include "io/file_guard.h"
#include "io/wording.h"

namespace onnxsat::frontend {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;
using proto::IdleFunctions;
using proto::Origin;
using tensor::Model;
using tensor::Tensor;

// A ModelProto whose many small parts are freed at once.
class Message {
 public:
  onnx::ModelProto& operator*() { return *model_; }
  onnx::ModelProto* operator->() { return model_; }

 private:
  google::protobuf::Arena arena_;
  onnx::ModelProto* model_ = google::protobuf::Arena::Create<onnx::ModelProto>(&arena_);
};

void add_entry(google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>& entries,
               std::string_view key, std::string_view value) {
  auto& entry = *entries.Add();
  entry.set_key(key);
  entry.set_value(value);
}

std::uint64_t to_number(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  std::uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc() || end != text.data() + text.size()) {
    throw Error(
        "", fmt::format("'{}' is no valid {} of external data", io::printable(text), entry.key()));
  }
  return number;
}

// Runs a step whose errors name no file.
template <typename Step>
auto in_file(const std::string& name, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.place() == name || error.place().starts_with(name + ":")) throw;
    throw Error(error.place().empty() ? name : name + ": " + error.place(), error.cause());
  }
}

// Calls a file that is no model what it is.
void refuse_lookalikes(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  const auto start = bytes.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) throw Error("", "it is empty");
  std::string head(bytes.substr(start, 32));
  for (char& c : head) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (head.starts_with("version https://git-lfs")) {
    throw Error("", "it is a Git LFS pointer, not a model; fetch the model with 'git lfs pull'");
  }
  if (head.starts_with("<!") || head.starts_with("<html") || head.starts_with("<?xml")) {
    throw Error("", "it is a web page (HTML), not a model; download the raw file");
  }
  if (bytes.starts_with("PK\3\4")) {
    throw Error("",
                "it is a zip archive, such as a PyTorch checkpoint or an .npz, not an ONNX model");
  }
  if (bytes.starts_with("\x1F\x8B")) throw Error("", "it is compressed with gzip; unpack it first");
}

// Every exporter writes ir_version first.
bool starts_like_model(std::string_view bytes) { return bytes.starts_with('\x08'); }

std::vector<std::string_view> parse_binary(std::string_view bytes, onnx::ModelProto& message) {
  refuse_lookalikes(bytes);
  std::vector<std::string_view> payloads;
  std::string rest;
  try {
    rest = proto::cut_payloads(bytes, payloads).joined();
  } catch (const Error&) {
    if (starts_like_model(bytes)) throw;
    const bool is_text = bytes.substr(0, 256).contains("ir_version");
    throw Error("", is_text
                        ? "it is text; a model in ONNX's text syntax needs the extension .onnxtxt"
                        : "it is not an ONNX model");
  }
  if (rest.size() > proto::kMaxMessageBytes) throw Error("", "it passes protobuf's limit of 2 GB");
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(rest.data()),
                                                static_cast<int>(rest.size()));
  // A graph, a node and an attribute for each level, with room to see that the limit is passed.
  stream.SetRecursionLimit(30 * proto::kMaxNesting);
  if (!message.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    throw Error("", "it is not an ONNX model, or it is damaged");
  }
  return payloads;
}

std::optional<io::SharedBytes> fetch_external(const TensorProto& tensor, proto::DataReader& files) {
  if (tensor.data_location() != TensorProto::EXTERNAL) return std::nullopt;
  std::string location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length = proto::declared_bytes(tensor);
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = to_number(entry);
    // Some writers say 0 for a length that they leave to the shape.
    if (entry.key() == "length" && to_number(entry) != 0) length = to_number(entry);
  }
  return files.read(location, offset, length);
}

// Fills in what `origin` says of the model's content, if there is one.
Model decode_binary(const io::SharedBytes& file, const proto::FetchData& fetch_elsewhere,
                    Origin* origin = nullptr) {
  Message message;
  const auto payloads = parse_binary(file.bytes, *message);
  if (origin != nullptr) {
    origin->losses = proto::find_losses(*message);
    origin->has_training_info = !message->training_info().empty();
  }
  return proto::decode_model(*message, [&](const TensorProto& tensor) {
    const auto& fields = tensor.unknown_fields();
    for (int i = 0; i < fields.field_count(); ++i) {
      const auto& field = fields.field(i);
      if (field.number() == proto::kPayloadField && field.type() == field.TYPE_VARINT &&
          field.varint() < payloads.size()) {
        return std::optional(io::SharedBytes{payloads[field.varint()], file.owner});
      }
    }
    return fetch_elsewhere(tensor);
  });
}

Model decode_text(std::string_view text, const std::string& name, const proto::FetchData& fetch) {
  refuse_lookalikes(text);
  if (starts_like_model(text)) throw Error("", "it is a binary model; give it the extension .onnx");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Message message;
  proto::parse_text(text, name, *message);
  return proto::decode_model(*message, fetch);
}

// Whether a tensor may be kept outside the model. Shape inference reads lists of sizes before any
// external data is at hand.
bool is_weight(const Tensor& data) {
  const bool may_be_sizes = data.element() == tensor::ElementType::int64 && data.sizes().size() < 2;
  return data.bytes().size() >= (may_be_sizes ? 1U << 20 : proto::kLeastPayload);
}

void refer_outside(TensorProto& tensor, std::string_view location, std::uint64_t offset,
                   std::size_t length) {
  tensor.set_data_location(TensorProto::EXTERNAL);
  add_entry(*tensor.mutable_external_data(), "location", location);
  add_entry(*tensor.mutable_external_data(), "offset", std::to_string(offset));
  add_entry(*tensor.mutable_external_data(), "length", std::to_string(length));
}

// A model's binary form, with its large tensors still where they are.
class Encoding {
 public:
  // Returns true if it dealt with the tensor.
  using Divert = std::function<bool(const Tensor&, TensorProto&, bool detachable)>;

  explicit Encoding(const Model& model, const Divert& divert = {},
                    IdleFunctions idle = IdleFunctions::drop) {
    proto::encode_model(
        model, *message_,
        [&](const Tensor& data, TensorProto& tensor, bool detachable) {
          if (divert && divert(data, tensor, detachable)) return;
          if (data.bytes().size() < proto::kLeastPayload) {
            proto::store_inline(data, tensor, detachable);
            return;
          }
          tensor.mutable_unknown_fields()->AddVarint(proto::kPayloadField, payloads_.size());
          payloads_.push_back(data.bytes());
        },
        idle);
  }

  // Valid until the next call.
  proto::Rope rope() {
    if (!message_->SerializeToString(&frame_)) throw too_large();
    return payloads_.empty() ? proto::Rope{{frame_}} : proto::splice_payloads(frame_, payloads_);
  }

  std::string joined() {
    const proto::Rope pieces = rope();
    if (pieces.size() > proto::kMaxMessageBytes) throw too_large();
    return pieces.joined();
  }

 private:
  static Error too_large() { return {"", "the model passes protobuf's limit of 2 GB"}; }

  Message message_;
  std::vector<std::string_view> payloads_;
  std::string frame_;
};

// Returns the data file's path, if the model needed one.
std::optional<std::string> write_with_data_file(const Model& model, const std::string& path,
                                                IdleFunctions idle) {
  io::AtomicFile file(path);
  proto::DataWriter data_file(path);
  std::vector<TensorProto*> referring;
  Encoding encoding(
      model,
      [&](const Tensor& data, TensorProto& tensor, bool /*detachable*/) {
        if (!is_weight(data)) return false;
        refer_outside(tensor, "", data_file.append(data.bytes()), data.bytes().size());
        referring.push_back(&tensor);
        return true;
      },
      idle);
  const fs::path data_path = data_file.choose_path();
  for (TensorProto* tensor : referring)
    tensor->mutable_external_data(0)->set_value(data_path.filename().native());
  file.append(encoding.joined());
  if (!referring.empty()) data_file.write(data_path);
  file.commit();
  return referring.empty() ? std::nullopt : std::optional(data_path.native());
}

// Returns false if the model is too large for that.
bool write_in_one_file(const Model& model, const std::string& path, IdleFunctions idle) {
  Encoding encoding(model, {}, idle);
  const proto::Rope rope = encoding.rope();
  if (rope.size() > proto::kMaxMessageBytes) return false;
  io::AtomicFile file(path);
  for (const std::string_view piece : rope.pieces) file.append(piece);
  file.commit();
  return true;
}

bool is_text_name(const std::string& path) { return io::has_extension(path, ".onnxtxt"); }

std::string text_of(const Model& model, IdleFunctions idle) {
  Message message;
  proto::encode_model(model, *message, proto::store_inline, idle);
  return proto::print_text(*message);
}

// Returns the data file's path, if the model needed one.
std::optional<std::string> write_files(const Model& model, const Origin& origin,
                                       const std::string& path) {
  const IdleFunctions idle = origin.is_at(path) ? IdleFunctions::keep : IdleFunctions::drop;
  if (is_text_name(path)) {
    io::write_file(path, text_of(model, idle));
    return std::nullopt;
  }
  const bool is_stream = io::is_stream(path);
  if ((origin.data_files.empty() || is_stream) && write_in_one_file(model, path, idle))
    return std::nullopt;
  if (is_stream) throw Error("", "the model needs a data file, so it must go to a regular file");
  return write_with_data_file(model, path, idle);
}

}  // namespace

Model read_model(const std::string& path) {
  return in_file(path, [&] {
    proto::DataReader data(path);
    const auto fetch = [&](const TensorProto& tensor) { return fetch_external(tensor, data); };
    const bool is_text = is_text_name(path);
    const io::SharedBytes file = is_text ? io::share(io::read_text(path)) : io::map_file(path);
    Origin origin{io::entry_path(path), std::ssize(file.bytes)};
    Model model =
        is_text ? decode_text(file.bytes, path, fetch) : decode_binary(file, fetch, &origin);
    for (const auto& [real_path, content] : data.files()) origin.bytes += std::ssize(content.bytes);
    origin.data_files = data.real_paths();
    origin.attach_to(model);
    return model;
  });
}

Model parse_model(std::string_view text, const std::string& name) {
  return in_file(name, [&] { return decode_text(text, name, proto::fetch_nothing); });
}

Model deserialize(std::string bytes, const std::string& name) {
  return in_file(name,
                 [&] { return decode_binary(io::share(std::move(bytes)), proto::fetch_nothing); });
}

void check_destination(const Model& model, const std::string& path) {
  std::ignore = Origin::of(model).loss_at(path, is_text_name(path));
  io::check_writable(path);
}

WrittenModel write_model(const Model& model, const std::string& path) {
  const Origin origin = Origin::of(model);
  WrittenModel written;
  if (const std::string loss = origin.loss_at(path, is_text_name(path)); !loss.empty())
    written.notes.push_back(fmt::format("{} is written without {}", io::printable(path), loss));
  const std::set old_data(std::from_range, data_files_at(path));
  written.data_file = in_file(path, [&] { return write_files(model, origin, path); });
  std::error_code ignored;
  for (const std::string& file : old_data) {
    if (written.data_file && fs::equivalent(file, *written.data_file, ignored)) continue;
    written.notes.push_back(
        fmt::format("{} is no longer used by {}; delete it if no other model needs it",
                    io::printable(file), io::printable(path)));
  }
  return written;
}

std::string to_text(const Model& model) { return text_of(model, IdleFunctions::drop); }

std::string serialize(const Model& model) { return Encoding(model).joined(); }

std::int64_t file_size(const Model& model) {
  return static_cast<std::int64_t>(Encoding(model).rope().size());
}

std::int64_t size_on_disk(const Model& model) { return Origin::of(model).bytes; }

std::vector<std::string> data_files_of(const Model& model) { return Origin::of(model).data_files; }

std::vector<std::string> data_files_at(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || io::is_stream(path)) return {};
  const io::FileGuard no_input_of_the_run;
  try {
    return data_files_of(read_model(path));
  } catch (const Error&) {
    return {};
  }
}

Skeleton serialize_apart(const Model& model) {
  Skeleton skeleton;
  Encoding encoding(model, [&](const Tensor& data, TensorProto& tensor, bool detachable) {
    if (!detachable || !is_weight(data) || !is_plain(data.element())) return false;
    refer_outside(tensor, "memory", 0, data.bytes().size());
    skeleton.weights.push_back({tensor.name(), data});
    return true;
  });
  skeleton.bytes = encoding.joined();
  return skeleton;
}

}  // namespace onnxsat::frontend
