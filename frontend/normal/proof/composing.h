#pragma once

// Translators for nodes that have no exact form otherwise, in a proof or under hard limits. They
// compose a node of modelled ones, which a proof need not write back. The result must be valid just
// where the node is: more would hide a failure of the second model, and less would excuse it for
// the first.

#include <initializer_list>

#include "frontend/normal/translation/source.h"

namespace onnxsat::frontend::translation {

// Each is null for an operator that is not its kind.
Translator standard_composer(const Source& node);
Translator runtime_composer(const Op& op);
// For a node whose first operand is a sequence.
Translator sequence_composer(const Op& op);
Translator steered_composer(const std::string& type);
Translator quantized_composer(const std::string& type);

Results standard_attention(Source& node);
Results multi_head_attention(Source& node);
Results projected_attention(Source& node);
Results standard_rotary_embedding(Source& node);
Results runtime_rotary_embedding(Source& node);
Results matmul_integer_to_float(Source& node);

// For an operator that ONNX has no schema for, and that the reader has therefore not checked.
void require_signature(const Source& node, std::size_t most_inputs,
                       std::initializer_list<std::string_view> attributes);
// Whether the node's output at that position is read.
bool is_read(const Source& node, std::size_t output);
// A float attribute.
Term real_or(const Source& node, std::string_view name, float fallback);
// An attribute that must be 0 or 1, and is 0 if it is left out.
bool is_set(const Source& node, std::string_view name);

Shape sizes_of(const Source& node, ValueId value);
ElementType type_of(const Source& node, ValueId value);
// The node that has just been added for a value, or was earlier. Null for an input or a constant.
const tensor::Node* maker_of(const Source& node, ValueId value);

// A scalar of the type of `like`.
ValueId scalar_like(Source& node, ValueId like, double number);
// A tensor whose element is a formula over tensor::table_index().
ValueId formula_table(Source& node, ElementType element, Shape shape, Term formula);
ValueId converted(Source& node, ValueId value, ElementType element);
ValueId transposed(Source& node, ValueId value, Terms order);
ValueId sliced(Source& node, ValueId value, std::size_t axis, Term start, Term count,
               Term step = 1);
// An operand that must have just that shape.
ValueId shaped_input(Source& node, std::size_t i, const Shape& shape);
// An operand that must be a scalar or a list of one element, as a scalar.
ValueId single_input(Source& node, std::size_t i);

}  // namespace onnxsat::frontend::translation
