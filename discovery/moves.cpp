// Each cell has a few images: what it becomes when the moving node has left its place, and is or
// is not somewhere behind it. A node's images are its operator, on any axis, on its operands'
// images.

#include "discovery/moves.h"

#include <algorithm>
#include <ranges>

namespace onnxsat::discovery {
namespace {

constexpr std::size_t kMostImages = 12;

class Move {
 public:
  // The mover's operand in `slot` varies, and its others stay.
  Move(Bank& bank, Goals& goals, std::size_t mover, std::size_t slot)
      : bank_(bank), goals_(goals), mover_(mover), slot_(slot), images_(bank.pattern.root + 1) {}

  void run() {
    for (std::size_t i = 0; i < images_.size(); ++i) {
      const Cell& cell = bank_.pattern.cells[i];
      if (i == mover_) {
        images_[i] = images_[cell.operands[slot_]];
        continue;
      }
      if (!cell.op || cell.needed) {
        images_[i].push_back({&bank_.cells[i]});
      } else {
        std::vector<const Form*> operands;
        rebuild(i, operands, false);
      }
      insert_mover(i);
    }
    for (const Image& image : images_.back()) goals_.compare(*image.form);
  }

 private:
  struct Image {
    const Form* form;
    bool has_mover = false;
  };

  void apply(std::size_t node, std::span<const Form* const> operands, std::size_t to,
             bool has_mover) {
    std::vector<Group*> groups;
    for (const Form* operand : operands) groups.push_back(operand->group);
    std::vector<Image>& images = images_[to];
    for (Instance& instance : bank_.instances_over(groups)) {
      if (instance.offer.op->type != bank_.pattern.cells[node].op->type) continue;
      auto form = bank_.apply(instance, operands);
      if (!form || form->cost >= goals_.bound()) continue;
      const auto is_alike = [&](const Image& image) {
        return image.form->group == form->group && is_close(image.form->data, form->data);
      };
      const auto known = std::ranges::find_if(images, is_alike);
      if (known != images.end() && known->form->cost <= form->cost) continue;
      const Image image{&forms_.emplace_back(std::move(*form)), has_mover};
      if (known != images.end()) {
        *known = image;
      } else if (images.size() < kMostImages || to + 1 == images_.size()) {
        images.push_back(image);
      }
    }
  }

  void rebuild(std::size_t node, std::vector<const Form*>& operands, bool has_mover) {
    const Cell& cell = bank_.pattern.cells[node];
    if (operands.size() < cell.operands.size()) {
      for (const Image& image : images_[cell.operands[operands.size()]]) {
        operands.push_back(image.form);
        rebuild(node, operands, has_mover || image.has_mover);
        operands.pop_back();
      }
      return;
    }
    bank_.budget.spend(Budget::kTuple);
    const auto is_own = [&](const Form* form, std::size_t own) {
      return form == &bank_.cells[own];
    };
    if (std::ranges::equal(operands, cell.operands, is_own)) {
      images_[node].push_back({&bank_.cells[node]});
    } else {
      apply(node, operands, node, has_mover);
    }
  }

  void insert_mover(std::size_t after) {
    const Cell& mover = bank_.pattern.cells[mover_];
    std::vector<const Form*> operands;
    for (const std::size_t operand : mover.operands) operands.push_back(&bank_.cells[operand]);
    for (const Image& image : std::vector(images_[after])) {
      if (image.has_mover || is_integer(image.form->group->kind.element)) continue;
      operands[slot_] = image.form;
      apply(mover_, operands, after, true);
    }
  }

  Bank& bank_;
  Goals& goals_;
  std::size_t mover_;
  std::size_t slot_;
  // By cell.
  std::vector<std::vector<Image>> images_;
  std::deque<Form> forms_;
};

}  // namespace

void try_moves(Bank& bank, Goals& goals) {
  const std::vector<Cell>& cells = bank.pattern.cells;
  for (std::size_t mover = bank.pattern.root + 1; mover-- > 0;) {
    for (std::size_t slot = 0; slot < cells[mover].operands.size() && !cells[mover].needed;
         ++slot) {
      const Cell& operand = cells[cells[mover].operands[slot]];
      if (!operand.constant && operand.element == cells[mover].element)
        Move(bank, goals, mover, slot).run();
    }
  }
}

}  // namespace onnxsat::discovery
