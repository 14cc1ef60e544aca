// A Slice in normal form has a start and a count that ONNX's bounds were clamped to. To get
// constant bounds back, we try the numbers that occur in those terms, and keep a pair that clamps
// to the very same terms. Only if there is none are the bounds computed at run time.

#include <algorithm>

#include "frontend/normal/sizes.h"
#include "frontend/normal/spell.h"

namespace onnxsat::frontend {
namespace {

using tensor::Node;
using tensor::Shape;
using tensor::Term;
using tensor::TermKind;
using tensor::Terms;
using tensor::ValueId;

constexpr std::size_t kMostCandidates = 48;

struct Run {
  Term size;
  Term start;
  Term count;
  Term step;
};

struct Bounds {
  Term start;
  Term end;
};

Run run_of(const Emitter& out, const Node& slice) {
  const Shape& shape = out.graph[slice.inputs[0]].type.shape.value();
  return {shape.at(static_cast<std::size_t>(slice.op.integer("axis"))), slice.op.term("start"),
          slice.op.term("count"), slice.op.term("step")};
}

// A constant that ONNX takes for this position, given that it lies in [0, size].
std::optional<Term> as_index(Term position, Term size) {
  if (position.as_integer() >= 0) return position;
  if ((position - size).as_integer().value_or(0) < 0) return position - size;
  return std::nullopt;
}

// Bounds that need no clamping wherever the Slice is valid.
std::optional<Bounds> plain_bounds(const Run& run, std::int64_t step) {
  if (run.count == Term(0)) return Bounds{0, 0};
  // The start of a Slice that may be empty can be anything.
  if (std::abs(step) != 1 && run.count.bounds().least < 1) return std::nullopt;
  const Term stop = run.start + (run.count - 1) * step + (step > 0 ? 1 : -1);
  const auto start = as_index(run.start, run.size);
  auto end = as_index(stop, run.size);
  if (!end && step > 0 && stop == run.size) end = INT64_MAX;
  if (step < 0 && stop == Term(-1)) end = -INT64_MAX;
  if (!start || !end) return std::nullopt;
  return Bounds{*start, *end};
}

void collect_candidates(Term term, Terms& numbers, Terms& others) {
  const auto note = [](Terms& list, Term candidate) {
    if (list.size() < kMostCandidates && !std::ranges::contains(list, candidate)) {
      list.push_back(candidate);
    }
  };
  if (term.as_integer()) {
    for (const int change : {0, 1, -1}) {
      note(numbers, term + change);
      note(numbers, -term + change);
    }
  }
  for (const Term arg : term.args()) {
    if (term.kind() == TermKind::min && !arg.as_integer()) note(others, arg);
    collect_candidates(arg, numbers, others);
  }
}

std::optional<Bounds> clamped_bounds(const Emitter& out, const Run& run, std::int64_t step) {
  Terms candidates = {0, INT64_MAX, -1, -INT64_MAX};
  Terms others;
  collect_candidates(run.start, candidates, others);
  collect_candidates(run.count, candidates, others);
  // ONNX Runtime reads these as "to the front" when going backwards.
  const auto is_ambiguous = [&](Term end) { return step < 0 && end.bounds().least >= INT32_MAX; };
  std::erase_if(others, [&](Term term) { return !out.can_compute(term); });
  candidates.insert(candidates.end(), others.begin(), others.end());
  for (const Term start : candidates) {
    if (!start.as_integer() && start == run.size) continue;
    if (slice_start(run.size, start, step) != run.start) continue;
    for (const Term end : candidates) {
      if (!is_ambiguous(end) && slice_count(run.size, run.start, end, step) == run.count) {
        return Bounds{start, end};
      }
    }
  }
  return std::nullopt;
}

Bounds bounds_of(const Emitter& out, const Run& run) {
  if (const auto step = run.step.as_integer(); step && *step != 0 && *step != INT64_MIN) {
    if (const auto bounds = plain_bounds(run, *step)) return *bounds;
    if (const auto bounds = clamped_bounds(out, run, *step)) return *bounds;
  }
  const Term end = run.start + run.count * run.step;
  if (run.step.bounds().least > 0) return {run.start, end == run.size ? Term(INT64_MAX) : end};
  return {run.start, ite(less(0, run.count) && less(end, 0), -tensor::kSizeBound, end)};
}

// As the one piece of a Split that is read.
bool spell_as_piece(Emitter& out, const Node& slice) {
  const Run run = run_of(out, slice);
  if (run.step != Term(1) || run.count == run.size) return false;
  const auto unread = [&](Term start, Term count) {
    Node piece{slice.op, slice.inputs, {out.graph.add_value({})}, slice.name};
    piece.op.set("start", start);
    piece.op.set("count", count);
    return piece;
  };
  const Term end = run.start + run.count;
  const std::array pieces = {unread(0, run.start), slice, unread(end, run.size - end)};
  std::vector<const Node*> parts;
  for (const Node& piece : pieces) {
    if (&piece == &pieces[1] || piece.op.term("count") != Term(0)) parts.push_back(&piece);
  }
  return spell_split(out, parts);
}

}  // namespace

void spell_slices(Emitter& out, Slices chain) {
  if (!out.allows("Slice") && out.allows("Split") && spell_as_piece(out, *chain.front())) return;
  const ValueId source = chain.front()->inputs[0];
  out.set_operands({source});
  Terms starts;
  Terms ends;
  Terms axes;
  Terms steps;
  for (const Node* slice : chain) {
    const Run run = run_of(out, *slice);
    const Bounds bounds = bounds_of(out, run);
    starts.push_back(bounds.start);
    ends.push_back(bounds.end);
    axes.push_back(slice->op.term("axis"));
    steps.push_back(run.step);
  }
  const auto named =
      std::ranges::find_if(chain, [](const Node* node) { return !node->name.empty(); });
  Node last = *chain.back();
  if (last.name.empty() && named != chain.end()) last.name = (*named)->name;
  const bool unit_steps = steps == Terms(steps.size(), 1);
  if (out.opset() < 10) {
    if (!unit_steps || !to_integers(starts) || !to_integers(ends)) {
      out.refuse("its Slice has no steps and no computed bounds");
    }
    finish_node(out, last, "Slice", {source}, {{"starts", starts}, {"ends", ends}, {"axes", axes}});
    return;
  }
  std::vector<ValueId> inputs = {source, out.list(starts), out.list(ends), out.list(axes)};
  // ONNX Runtime's fusions and older importers look for all five.
  inputs.push_back(out.list(steps));
  finish_node(out, last, "Slice", inputs);
}

bool spell_split(Emitter& out, Slices parts) {
  const Node& first = *parts.front();
  const ValueId source = first.inputs[0];
  out.set_operands({source});
  Node split{{.type = "Split", .attributes = {{"axis", first.op.term("axis")}}}, {source}};
  Terms counts;
  for (const Node* part : parts) {
    counts.push_back(part->op.term("count"));
    split.outputs.push_back(part->outputs[0]);
  }
  const bool is_static = to_integers(counts).has_value();
  const auto can_compute = [&](Term count) { return out.can_compute(count); };
  // Without sizes, a runtime may refuse parts that are empty.
  const bool is_even =
      !is_static && first.spelling == "Split" &&
      counts == equal_parts(run_of(out, first).size, std::ssize(parts), out.opset());
  if (is_even) {
    if (out.opset() >= 18) split.op.set("num_outputs", Term(std::ssize(parts)));
  } else if (out.opset() < 13) {
    if (!is_static) return false;
    split.op.set("split", counts);
  } else {
    if (!std::ranges::all_of(counts, can_compute)) return false;
    split.inputs.push_back(out.list(counts));
  }
  split.name = first.name;
  split.extras = first.extras;
  out.append(std::move(split));
  return true;
}

bool can_be_gather(const Emitter& out, const Node& slice, const Node& reshape) {
  if (!out.allows("Gather")) return false;
  const Run run = run_of(out, slice);
  Shape dropped = out.graph[slice.inputs[0]].type.shape.value();
  dropped.erase(dropped.begin() + slice.op.integer("axis"));
  if (run.count != Term(1) || dropped != reshape.op.terms("shape")) return false;
  const auto index = as_index(run.start, run.size);
  return index ? index->as_integer() >= 0 || out.opset() >= 11 : out.can_compute(run.start);
}

void spell_gather(Emitter& out, const Node& slice, const Node& reshape) {
  const Run run = run_of(out, slice);
  out.set_operands(slice.inputs);
  const ValueId index = out.number(as_index(run.start, run.size).value_or(run.start), true);
  finish_node(out, reshape, "Gather", {slice.inputs[0], index}, {{"axis", slice.op.term("axis")}});
}

}  // namespace onnxsat::frontend
