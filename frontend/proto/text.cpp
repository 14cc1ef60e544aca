// ONNX's text syntax. The library parses it, but its printer loses digits and whole element types,
// so we print it ourselves.
//
// Two spellings make floats exact. The parser refuses a denormal unless it is written with all its
// digits, so we write them all. A NaN with a payload has no spelling: a tensor that holds one is
// written as ["hex": "<its bytes>"], in the syntax for external data.

#include <fmt/format.h>
#include <onnx/defs/parser.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "frontend/proto/limits.h"
#include "frontend/proto/messages.h"
#include "io/error.h"
#include "io/wording.h"

namespace onnxsat::frontend::proto {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;
using onnx::TypeProto;

class Parser : public onnx::OnnxParser {
 public:
  explicit Parser(const std::string& text) : OnnxParser(text.c_str()) {
    end_ = start_ + text.size();
  }
  [[nodiscard]] std::size_t offset() const { return next_ - start_; }
};

// The library's parser recurses without a limit.
void check_nesting(std::string_view text, const std::string& name) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '(' || c == '{') {
      if (++depth > 2 * kMaxNesting) throw Error::in_text(name, text, i, too_deep().cause());
    } else if (c == ')' || c == '}') {
      --depth;
    }
  }
}

void restore_hex(TensorProto& tensor) {
  if (tensor.external_data_size() != 1 || tensor.external_data(0).key() != "hex") return;
  const std::string& digits = tensor.external_data(0).value();
  if (digits.size() % 2 != 0 || digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw Error("",
                fmt::format("the tensor '{}' has invalid hex data", io::printable(tensor.name())));
  }
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
  }
  tensor.set_raw_data(std::move(bytes));
  tensor.clear_external_data();
  tensor.clear_data_location();
}

void restore_hex(onnx::GraphProto& graph);

void restore_hex(Nodes& nodes) {
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) restore_hex(*attribute.mutable_t());
      if (attribute.has_g()) restore_hex(*attribute.mutable_g());
    }
  }
}

void restore_hex(onnx::GraphProto& graph) {
  for (auto& initializer : *graph.mutable_initializer()) restore_hex(initializer);
  restore_hex(*graph.mutable_node());
}

[[noreturn]] void inexpressible(std::string_view what) {
  throw Error("", fmt::format("ONNX's text syntax cannot express {}; write an .onnx file instead",
                              io::printable(what)));
}

bool is_identifier(std::string_view name) {
  const auto is_letter = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, is_letter);
}

// Whether the parser would take the name for a type or a number.
bool is_reserved(const std::string& name) {
  const bool is_number =
      std::ranges::any_of(std::array{"inf", "infinity", "nan"}, [&](const char* word) {
        const std::size_t length = std::strlen(word);
        return strncasecmp(name.c_str(), word, length) == 0 &&
               std::isalnum(static_cast<unsigned char>(name.c_str()[length])) == 0;
      });
  return is_number || onnx::PrimitiveTypeNameMap::IsTypeName(name) || name == "seq" ||
         name == "map" || name == "optional" || name == "sparse_tensor";
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

std::string spell(const std::string& name) {
  return is_identifier(name) && !is_reserved(name) ? name : in_quotes(name);
}

// For a name that cannot be quoted.
const std::string& bare(const std::string& name) {
  if (!is_identifier(name)) inexpressible(fmt::format("the name '{}'", name));
  return name;
}

template <typename Float>
std::string spell_float(Float value) {
  if (std::fpclassify(value) == FP_SUBNORMAL) return fmt::format("{:.767g}", double{value});
  std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

template <typename Number>
Number load(std::string_view bytes, std::size_t offset) {
  Number number{};
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

template <typename Float, typename Bits>
bool has_nan_payload(std::string_view bytes) {
  for (std::size_t i = 0; i < bytes.size(); i += sizeof(Float)) {
    const Float magnitude = std::fabs(load<Float>(bytes, i));
    const auto plain = std::bit_cast<Bits>(std::numeric_limits<Float>::quiet_NaN());
    if (std::isnan(magnitude) && std::bit_cast<Bits>(magnitude) != plain) return true;
  }
  return false;
}

class Printer {
 public:
  std::string print(const onnx::ModelProto& model) && {
    out_ += fmt::format("<\n  ir_version: {}", model.ir_version());
    print_opsets(",\n  ", model.opset_import());
    print_field("producer_name", model.producer_name());
    print_field("producer_version", model.producer_version());
    print_field("domain", model.domain());
    if (model.has_model_version())
      out_ += fmt::format(",\n  model_version: {}", model.model_version());
    print_field("doc_string", model.doc_string());
    if (!model.metadata_props().empty()) {
      list(",\n  metadata_props: [", model.metadata_props(), "]", [&](const auto& entry) {
        out_ += in_quotes(entry.key()) + ": " + in_quotes(entry.value());
      });
    }
    out_ += "\n>\n";
    print_graph(model.graph(), spell(model.graph().name()), "");
    for (const auto& function : model.functions()) print_function(function);
    return std::move(out_) + "\n";
  }

 private:
  template <typename Items, typename Print>
  void list(std::string_view open, const Items& items, std::string_view close, const Print& print,
            std::string_view separator = ", ") {
    out_ += open;
    bool first = true;
    for (const auto& item : items) {
      if (!std::exchange(first, false)) out_ += separator;
      print(item);
    }
    out_ += close;
  }

  template <typename Names>
  void print_names(std::string_view open, const Names& names, std::string_view close) {
    list(open, names, close, [&](const std::string& name) { out_ += spell(name); });
  }

  void print_field(std::string_view key, const std::string& value) {
    if (!value.empty()) out_ += fmt::format(",\n  {}: {}", key, in_quotes(value));
  }

  template <typename Imports>
  void print_opsets(std::string_view lead, const Imports& imports) {
    out_ += lead;
    list("opset_import: [", imports, "]", [&](const auto& import) {
      out_ += fmt::format("{}: {}", in_quotes(import.domain()), import.version());
    });
  }

  void print_element(int element) {
    const std::string& name = onnx::PrimitiveTypeNameMap::ToString(element);
    if (name == "undefined") inexpressible(fmt::format("the element type {}", element));
    out_ += name;
  }

  template <typename TensorType>
  void print_tensor_type(const TensorType& type) {
    print_element(type.elem_type());
    if (type.has_shape() && type.shape().dim().empty()) return;
    list("[", type.shape().dim(), "]", [&](const auto& size) {
      if (size.has_dim_value()) {
        out_ += std::to_string(size.dim_value());
      } else {
        out_ += size.dim_param().empty() ? "?" : spell(size.dim_param());
      }
    });
  }

  void print_type(const TypeProto& type) {
    if (type.has_tensor_type()) {
      print_tensor_type(type.tensor_type());
      return;
    }
    if (type.has_sparse_tensor_type()) {
      out_ += "sparse_tensor(";
      print_tensor_type(type.sparse_tensor_type());
    } else if (type.has_sequence_type()) {
      out_ += "seq(";
      print_type(type.sequence_type().elem_type());
    } else if (type.has_optional_type()) {
      out_ += "optional(";
      print_type(type.optional_type().elem_type());
    } else if (type.has_map_type()) {
      out_ += "map(";
      print_element(type.map_type().key_type());
      out_ += ", ";
      print_type(type.map_type().value_type());
    } else {
      inexpressible("an opaque or missing type");
    }
    out_ += ")";
  }

  void print_declaration(const onnx::ValueInfoProto& value) {
    const TypeProto& type = value.type();
    if (type.has_tensor_type() ? type.tensor_type().elem_type() != 0
                               : type.value_case() != TypeProto::VALUE_NOT_SET) {
      print_type(type);
      out_ += " ";
    }
    out_ += spell(value.name());
  }

  template <typename Number>
  void print_numbers(std::string_view bytes) {
    out_ += "{";
    for (std::size_t i = 0; i < bytes.size(); i += sizeof(Number)) {
      if (i > 0) out_ += ", ";
      if constexpr (std::is_floating_point_v<Number>) {
        out_ += spell_float(load<Number>(bytes, i));
      } else {
        out_ += std::to_string(load<Number>(bytes, i));
      }
    }
    out_ += "}";
  }

  template <typename Float, typename Bits>
  void print_floats(std::string_view bytes) {
    if (!has_nan_payload<Float, Bits>(bytes)) {
      print_numbers<Float>(bytes);
      return;
    }
    list(
        R"(["hex": ")", bytes, "\"]", [&](unsigned char c) { out_ += fmt::format("{:02x}", c); },
        "");
  }

  // The syntax gives 16-bit floats as their bits, and packed types a byte at a time.
  void print_data(const TensorProto& message) {
    const tensor::Tensor data = decode_tensor(message, fetch_nothing);
    const std::string_view bytes = data.bytes();
    switch (message.data_type()) {
      case TensorProto::STRING:
        list("{", data.strings(), "}", [&](const std::string& entry) { out_ += in_quotes(entry); });
        break;
      case TensorProto::FLOAT:
      case TensorProto::COMPLEX64:
        print_floats<float, std::uint32_t>(bytes);
        break;
      case TensorProto::DOUBLE:
      case TensorProto::COMPLEX128:
        print_floats<double, std::uint64_t>(bytes);
        break;
      case TensorProto::INT8:
        print_numbers<std::int8_t>(bytes);
        break;
      case TensorProto::INT16:
        print_numbers<std::int16_t>(bytes);
        break;
      case TensorProto::INT32:
        print_numbers<std::int32_t>(bytes);
        break;
      case TensorProto::INT64:
        print_numbers<std::int64_t>(bytes);
        break;
      case TensorProto::UINT16:
      case TensorProto::FLOAT16:
      case TensorProto::BFLOAT16:
        print_numbers<std::uint16_t>(bytes);
        break;
      case TensorProto::UINT32:
        print_numbers<std::uint32_t>(bytes);
        break;
      case TensorProto::UINT64:
        print_numbers<std::uint64_t>(bytes);
        break;
      default:
        print_numbers<std::uint8_t>(bytes);
    }
  }

  void print_tensor(const TensorProto& tensor, std::string_view name) {
    print_element(tensor.data_type());
    if (!tensor.dims().empty()) {
      list("[", tensor.dims(), "]", [&](std::int64_t size) { out_ += std::to_string(size); });
    }
    out_ += name.empty() ? " = " : fmt::format(" {} = ", name);
    print_data(tensor);
  }

  void print_attribute(const AttributeProto& attribute, const std::string& indent) {
    out_ += bare(attribute.name());
    if (attribute.type() != AttributeProto::UNDEFINED) {
      out_ += ": " + onnx::AttributeTypeNameMap::ToString(attribute.type());
    }
    out_ += " = ";
    if (!attribute.ref_attr_name().empty()) {
      out_ += "@" + spell(attribute.ref_attr_name());
      return;
    }
    const std::string& body_name = attribute.g().name();
    switch (attribute.type()) {
      case AttributeProto::INT:
        out_ += std::to_string(attribute.i());
        break;
      case AttributeProto::FLOAT:
        out_ += spell_float(attribute.f());
        break;
      case AttributeProto::STRING:
        out_ += in_quotes(attribute.s());
        break;
      case AttributeProto::TENSOR:
        print_tensor(attribute.t(), "");
        break;
      case AttributeProto::TYPE_PROTO:
        print_type(attribute.tp());
        break;
      case AttributeProto::GRAPH:
        // The parser takes no quoted name here.
        print_graph(attribute.g(), spell(body_name) == body_name ? body_name : "body", indent);
        break;
      case AttributeProto::INTS:
        list("[", attribute.ints(), "]",
             [&](std::int64_t entry) { out_ += std::to_string(entry); });
        break;
      case AttributeProto::FLOATS:
        list("[", attribute.floats(), "]", [&](float entry) { out_ += spell_float(entry); });
        break;
      case AttributeProto::STRINGS:
        list("[", attribute.strings(), "]",
             [&](const std::string& entry) { out_ += in_quotes(entry); });
        break;
      default:
        inexpressible(fmt::format("the attribute '{}'", attribute.name()));
    }
  }

  void print_node(const onnx::NodeProto& node, const std::string& indent) {
    out_ += indent;
    if (!node.name().empty()) out_ += fmt::format("[{}] ", spell(node.name()));
    print_names("", node.output(), " = ");
    for (std::string_view rest = node.domain(); !rest.empty();) {
      const std::string part(rest.substr(0, rest.find('.')));
      out_ += bare(part) + ".";
      rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    }
    out_ += bare(node.op_type());
    if (!node.overload().empty()) out_ += ":" + bare(node.overload());
    if (!node.attribute().empty()) {
      list(" <", node.attribute(), "> ",
           [&](const auto& entry) { print_attribute(entry, indent); });
    }
    print_names("(", node.input(), ")\n");
  }

  void print_nodes(const Nodes& nodes, const std::string& indent) {
    out_ += " {\n";
    for (const auto& node : nodes) print_node(node, indent + "  ");
    out_ += indent + "}";
  }

  void print_graph(const onnx::GraphProto& graph, const std::string& name,
                   const std::string& indent) {
    if (!graph.sparse_initializer().empty()) inexpressible("a sparse initializer");
    const auto declare = [&](const onnx::ValueInfoProto& value) { print_declaration(value); };
    list(name + " (", graph.input(), ")", declare);
    list(" => (", graph.output(), ")", declare);
    if (!graph.initializer().empty() || !graph.value_info().empty()) {
      const std::string line = "\n" + indent + "  ";
      list(
          " <" + line, graph.initializer(), "",
          [&](const TensorProto& tensor) { print_tensor(tensor, spell(tensor.name())); },
          "," + line);
      const bool has_both = !graph.initializer().empty() && !graph.value_info().empty();
      list(has_both ? "," + line : "", graph.value_info(), "\n" + indent + ">", declare,
           "," + line);
    }
    print_nodes(graph.node(), indent);
  }

  void print_function(const onnx::FunctionProto& function) {
    out_ += "\n\n<\n  domain: " + in_quotes(function.domain());
    print_opsets(",\n  ", function.opset_import());
    print_field("overload", function.overload());
    print_field("doc_string", function.doc_string());
    out_ += "\n>\n" + spell(function.name());
    if (!function.attribute().empty() || !function.attribute_proto().empty()) {
      print_names(" <", function.attribute(), "");
      const bool has_both = !function.attribute().empty() && !function.attribute_proto().empty();
      list(has_both ? ", " : "", function.attribute_proto(), ">",
           [&](const auto& entry) { print_attribute(entry, ""); });
    }
    print_names(" (", function.input(), ")");
    print_names(" => (", function.output(), ")");
    print_nodes(function.node(), "");
  }

  std::string out_;
};

}  // namespace

void parse_text(std::string_view text, const std::string& name, onnx::ModelProto& message) {
  check_nesting(text, name);
  const std::string terminated(text);
  Parser parser(terminated);
  std::string complaint;
  try {
    const auto status = parser.Parse(message);
    // The lines before the last give the place, which we show ourselves.
    if (!status.IsOK())
      complaint = status.ErrorMessage().substr(status.ErrorMessage().rfind('\n') + 1);
    if (!status.IsOK() && complaint.empty()) complaint = "this is not ONNX's text syntax";
  } catch (const std::out_of_range&) {
    complaint = "the number before this is out of range for its type";
  } catch (const std::logic_error&) {
    complaint = "a number was expected";
  }
  if (!complaint.empty())
    throw Error::in_text(name, text, parser.offset(), io::printable(complaint));
  restore_hex(*message.mutable_graph());
  for (auto& function : *message.mutable_functions()) {
    restore_hex(*function.mutable_node());
    for (auto& fallback : *function.mutable_attribute_proto()) {
      if (fallback.has_t()) restore_hex(*fallback.mutable_t());
    }
  }
}

std::string print_text(const onnx::ModelProto& message) { return Printer().print(message); }

}  // namespace onnxsat::frontend::proto
