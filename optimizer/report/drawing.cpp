// A layered drawing, after Sugiyama. Each box goes one row below its lowest operand. An edge that
// skips rows gets a narrow slot in each, so that it passes between boxes and not behind them. The
// slots of a row are then put as near to the mean of their operands as their widths allow.

#include "optimizer/report/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "optimizer/report/markup.h"

namespace onnxsat::optimizer {
namespace {

constexpr double kBoxWidth = 164;
constexpr double kBoxHeight = 48;
constexpr double kRowHeight = 68;
constexpr double kGap = 12;
constexpr std::size_t kColumns = 24;
constexpr std::size_t kOperatorColumns = 19;
// A wider drawing scrolls, and is not shrunk further.
constexpr double kLeastScale = 0.62;

struct Slot {
  std::size_t row = 0;
  // Null for an edge that passes through.
  const Box* box = nullptr;
  std::vector<std::size_t> sources;
  double centre = 0;

  [[nodiscard]] double half_width() const { return box != nullptr ? kBoxWidth / 2 : 0; }
  [[nodiscard]] double top() const { return 1 + static_cast<double>(row) * kRowHeight; }
};

std::vector<std::size_t> rows_of(std::span<const Box> boxes) {
  std::vector<std::size_t> rows(boxes.size());
  std::vector<std::size_t> first_read(boxes.size(), SIZE_MAX);
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    for (const std::size_t operand : boxes[i].operands)
      rows[i] = std::max(rows[i], rows[operand] + 1);
    for (const std::size_t operand : boxes[i].operands)
      first_read[operand] = std::min(first_read[operand], rows[i]);
  }
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    if (boxes[i].operands.empty() && first_read[i] != SIZE_MAX) rows[i] = first_read[i] - 1;
  }
  return rows;
}

std::vector<Slot> slots_of(std::span<const Box> boxes) {
  const std::vector<std::size_t> rows = rows_of(boxes);
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < boxes.size(); ++i) slots.push_back({rows[i], &boxes[i]});
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> passing;
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    for (const std::size_t operand : boxes[i].operands) {
      std::size_t source = operand;
      for (std::size_t row = rows[operand] + 1; row < rows[i]; ++row) {
        const auto [known, is_new] = passing.try_emplace({operand, row}, slots.size());
        if (is_new) slots.push_back({row, nullptr, {source}});
        source = known->second;
      }
      slots[i].sources.push_back(source);
    }
  }
  return slots;
}

void place_row(std::vector<Slot*>& row, const std::vector<Slot>& slots) {
  for (Slot* slot : row) {
    for (const std::size_t source : slot->sources)
      slot->centre += slots[source].centre / static_cast<double>(slot->sources.size());
  }
  std::ranges::stable_sort(row, {}, &Slot::centre);
  double pushed = 0;
  for (std::size_t i = 1; i < row.size(); ++i) {
    const double least =
        row[i - 1]->centre + row[i - 1]->half_width() + kGap + row[i]->half_width();
    pushed += std::max(least - row[i]->centre, 0.0);
    row[i]->centre = std::max(least, row[i]->centre);
  }
  for (Slot* slot : row) slot->centre -= pushed / static_cast<double>(row.size());
}

std::string edge_svg(const Slot& from, const Slot& to) {
  const double start = from.top() + kBoxHeight;
  return fmt::format(R"(<path d="M{0:.0f} {1}C{0:.0f} {2} {3:.0f} {2} {3:.0f} {4}{5}"/>)",
                     from.centre, start, (start + to.top()) / 2, to.centre, to.top(),
                     to.box == nullptr ? fmt::format("v{}", kBoxHeight) : "");
}

// The shape says more than the element type.
std::string short_type(std::string_view type) {
  if (type.size() > kColumns && type.contains('[')) type.remove_prefix(type.find('['));
  return shortened(type, kColumns);
}

std::string box_svg(const Slot& slot) {
  const Box& box = *slot.box;
  const bool is_tensor = box.op.empty();
  const std::string time = is_tensor || box.time <= 0 ? "" : duration(box.time);
  // The time takes the room of the operator's last letters.
  const bool has_room = box.op.size() + time.size() <= kOperatorColumns + 2;
  return fmt::format(
      R"svg(<g class="{}" transform="translate({:.0f} {})"><title>{}&#10;{}&#10;{} {}</title>)svg"
      R"(<rect width="{}" height="{}" rx="5"/><text class="op" x="7" y="16">{}</text>)"
      R"(<text x="157" y="16" text-anchor="end">{}</text><text x="7" y="30">{}</text>)"
      R"(<text x="7" y="42">{}</text></g>)",
      is_tensor ? "tensor" : "node", slot.centre - kBoxWidth / 2, slot.top(),
      escaped(shortened(box.name, 200)), escaped(shortened(box.detail, 200)),
      escaped(shortened(box.type, 200)), time, kBoxWidth, kBoxHeight,
      is_tensor ? "reads" : escaped(shortened(box.op, kOperatorColumns)), has_room ? time : "",
      escaped(shortened(box.name, kColumns)), escaped(short_type(box.type)));
}

}  // namespace

std::string draw_region(std::span<const Box> boxes, std::string_view tone) {
  std::vector<Slot> slots = slots_of(boxes);
  std::map<std::size_t, std::vector<Slot*>> rows;
  for (Slot& slot : slots) rows[slot.row].push_back(&slot);
  for (auto& [number, row] : rows) place_row(row, slots);

  double left = 0;
  double right = 0;
  double bottom = 0;
  std::string edges;
  std::string nodes;
  for (const Slot& slot : slots) {
    left = std::min(left, slot.centre - slot.half_width() - 2);
    right = std::max(right, slot.centre + slot.half_width() + 2);
    bottom = std::max(bottom, slot.top() + kBoxHeight + 2);
    for (const std::size_t source : slot.sources) edges += edge_svg(slots[source], slot);
    if (slot.box != nullptr) nodes += box_svg(slot);
  }
  return fmt::format(R"(<svg class="region {0}" viewBox="{1:.0f} 0 {2:.0f} {3}" )"
                     R"(style="max-width:{2:.0f}px;min-width:{4:.0f}px">{5}{6}</svg>)",
                     tone, left, right - left, bottom, (right - left) * kLeastScale, edges, nodes);
}

std::string region_figure(std::span<const Box> boxes, std::string_view tone) {
  constexpr std::size_t kMostBoxes = 150;
  std::string body = R"(<p class="faint">No node is left.</p>)";
  if (!boxes.empty()) body = draw_region(boxes.first(std::min(boxes.size(), kMostBoxes)), tone);
  const std::string cut = boxes.size() > kMostBoxes
                              ? fmt::format(" (the first {} of {})", kMostBoxes, boxes.size())
                              : "";
  return fmt::format("<figure><figcaption>{}{}</figcaption>{}</figure>", tone, cut, body);
}

}  // namespace onnxsat::optimizer
