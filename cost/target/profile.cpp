#include "cost/target/profile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <ranges>

#include "frontend/operator_list.h"
#include "frontend/schema.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"
#include "tensor/operator.h"

namespace onnxsat::cost {
namespace {

using Json = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

constexpr int kMostJsonNesting = 32;
// Keeps every sum of times finite.
constexpr double kLargestNumber = 1e12;
// The last that has Upsample.
constexpr int kOpsetBeforeRemovals = 9;

// A part of the document, which knows where it stands.
class Field {
 public:
  Field(const Json& json, const std::string& file, Json::json_pointer pointer)
      : json_(&json), file_(&file), pointer_(std::move(pointer)) {}

  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(pointer_.empty() ? *file_ : *file_ + ": " + io::printable(pointer()), cause);
  }
  [[nodiscard]] std::string pointer() const { return pointer_.to_string(); }

  // "note" is allowed everywhere, since JSON has no comments.
  void allow_keys(const Strings& known) const {
    for (const auto& [key, member] : members()) {
      if (key == "note" || std::ranges::contains(known, key)) continue;
      fail(fmt::format("unknown key '{}'{}", io::printable(key), io::did_you_mean(key, known)));
    }
  }

  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const {
    if (!json_->is_object()) fail("expected an object");
    std::vector<std::pair<std::string, Field>> result;
    for (const auto& [key, member] : json_->items()) {
      result.emplace_back(key, Field(member, *file_, pointer_ / key));
    }
    return result;
  }

  [[nodiscard]] std::optional<Field> find(const std::string& key) const {
    if (!json_->is_object()) fail("expected an object");
    if (!json_->contains(key)) return std::nullopt;
    return Field(json_->at(key), *file_, pointer_ / key);
  }

  Field operator[](const std::string& key) const {
    auto member = find(key);
    if (!member) fail(fmt::format("'{}' is missing", key));
    return *member;
  }

  // Empty if the key is absent.
  [[nodiscard]] std::vector<Field> list(const std::string& key) const {
    std::vector<Field> items;
    const auto member = find(key);
    if (!member) return items;
    if (!member->json_->is_array()) member->fail("expected a list");
    for (const Json& item : *member->json_) {
      items.emplace_back(item, *file_, member->pointer_ / items.size());
    }
    return items;
  }

  [[nodiscard]] std::string text() const {
    if (!json_->is_string()) fail("expected a string");
    return json_->get<std::string>();
  }

  [[nodiscard]] std::string formula() const { return json_->is_number() ? json_->dump() : text(); }

  [[nodiscard]] double number() const {
    const double value = json_->is_number() ? json_->get<double>() : -1;
    if (value < 0 || value > kLargestNumber) fail("expected a number from 0 to 1e12");
    return value;
  }

  [[nodiscard]] double positive() const {
    if (number() < 1 / kLargestNumber) fail("expected a number above 0");
    return number();
  }

  [[nodiscard]] double number(const std::string& key, double fallback) const {
    const auto member = find(key);
    return member ? member->number() : fallback;
  }

  [[nodiscard]] bool flag(const std::string& key, bool fallback = false) const {
    const auto member = find(key);
    if (!member) return fallback;
    if (!member->json_->is_boolean()) member->fail("expected true or false");
    return member->json_->get<bool>();
  }

  // The position of its text among `known`.
  [[nodiscard]] std::size_t one_of(const Strings& known, std::string_view what) const {
    const std::string name = text();
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) {
      fail(fmt::format("unknown {} '{}'{}", what, io::printable(name),
                       io::did_you_mean(name, known)));
    }
    return static_cast<std::size_t>(found - known.begin());
  }

  // Gives this place to an Error from a parser.
  auto locating(const auto& parse) const {
    try {
      return parse();
    } catch (const Error& error) {
      fail(error.cause());
    }
  }

 private:
  const Json* json_;
  const std::string* file_;
  Json::json_pointer pointer_;
};

std::size_t slot_of(const std::string& name, Strings& slots) {
  const auto found = name.empty() ? slots.end() : std::ranges::find(slots, name);
  if (found != slots.end()) return static_cast<std::size_t>(found - slots.begin());
  slots.push_back(name);
  return slots.size() - 1;
}

class ProfileReader {
 public:
  Profile read(const Field& root, const Field& defaults) {
    root.allow_keys({"version",  "name",         "source",          "folds_constants",
                     "doubt",    "detour_doubt", "run_overhead",    "let",
                     "devices",  "conversions",  "placement",       "kernels",
                     "fusions",  "skip_groups",  "missing_kernels", "thresholds",
                     "runtime",  "spellings",    "skip_spellings",  "operators",
                     "max_rank", "runner"});
    profile_.name = root["name"].text();
    if (const auto runtime = root.find("runtime")) profile_.runtime = runtime->text();
    if (const auto runner = root.find("runner")) profile_.runner = runner->text();
    profile_.folds_constants = root.flag("folds_constants", true);
    profile_.doubt = root.number("doubt", 0);
    profile_.detour_doubt = root.number("detour_doubt", profile_.doubt);
    const auto list_or_default = [&](const std::string& key) {
      return (root.find(key) ? root : defaults).list(key);
    };
    for (const Field& group : list_or_default("skip_groups"))
      profile_.skip_groups.push_back(group.text());
    for (const Field& name : list_or_default("spellings"))
      profile_.spellings.push_back(name.text());
    profile_.skips_spellings = root.flag("skip_spellings");
    if (profile_.skips_spellings) profile_.skip_groups.append_range(profile_.spellings);
    for (const Field& entry : list_or_default("missing_kernels")) read_missing_kernels(entry);
    read_limits(root);
    read_thresholds(defaults["thresholds"]);
    if (const auto own = root.find("thresholds")) read_thresholds(*own);

    profile_.run_overhead = rate(root.find("run_overhead"));
    kernel_words_ = with_definitions(root, kernel_words_);
    for (const Field& device : root.list("devices")) read_device(device);
    if (profile_.devices.empty()) root.fail("'devices' must list at least one device");
    for (const Field& rule : root.list("conversions")) read_conversion(rule);
    find_routes(root);
    learn_fused_names(root);
    join_slice_chains();
    for (const Field& rule : root.list("fusions")) read_fusion(rule);
    for (const Field& rule : root.list("placement")) read_placement(rule);
    for (const Field& rule : root.list("kernels")) read_kernel(rule);
    return std::move(profile_);
  }

 private:
  RateId rate(const std::optional<Field>& field) {
    profile_.rates.push_back(field ? Rate{field->number(), field->pointer()} : Rate{});
    return static_cast<RateId>(profile_.rates.size() - 1);
  }

  RateId rate_of_speed(const Field& speed, double scale) {
    profile_.rates.push_back({scale / speed.positive(), speed.pointer(), scale});
    return static_cast<RateId>(profile_.rates.size() - 1);
  }

  static Vocabulary with_definitions(const Field& owner, Vocabulary words) {
    if (const auto let = owner.find("let")) {
      for (const auto& [name, text] : let->members()) words.definitions[name] = text.formula();
    }
    return words;
  }

  static Formula condition(const Field& owner, const Vocabulary& words) {
    const auto when = owner.find("when");
    if (!when) return {};
    const std::string text = when->formula();
    return when->locating([&] { return Formula(text, words); });
  }

  Time time(const Field& field, const Vocabulary& words) {
    Time terms;
    for (const auto& [amount, microseconds] : field.members()) {
      terms.push_back({field.locating([&] { return Formula(amount, words); }), rate(microseconds)});
    }
    return terms;
  }

  [[nodiscard]] PlaceId place(const Field& field) const {
    return static_cast<PlaceId>(field.one_of(place_names_, "place"));
  }

  [[nodiscard]] std::vector<PlaceId> places(const Field& owner) const {
    std::vector<PlaceId> result;
    for (const Field& name : owner.list("in")) result.push_back(place(name));
    return result;
  }

  // Adds the operators that a name stands for. Throws Error, with no place.
  void resolve(const std::string& name, Strings& names) const {
    Strings known = fused_names_;
    const std::size_t before = names.size();
    for (const tensor::Operator& entry : tensor::operators()) {
      if (entry.name == name || entry.in_class(name)) names.push_back(entry.name);
      known.push_back(entry.name);
    }
    if (names.size() > before) return;
    const bool has_domain = name.contains('.') && !name.ends_with('.');
    if (!has_domain && !std::ranges::contains(known, name) &&
        frontend::since_version(name, frontend::newest_opset()) == 0) {
      throw Error("", fmt::format("unknown operator '{}'{}", io::printable(name),
                                  io::did_you_mean(name, known)));
    }
    names.push_back(name);
  }

  [[nodiscard]] Names operators(const Field& owner) const {
    Strings names;
    for (const Field& item : owner.list("operators")) {
      const std::string name = item.text();
      item.locating([&] { resolve(name, names); });
    }
    if (names.empty() && owner.find("operators")) owner["operators"].fail("the list is empty");
    return Names(std::move(names));
  }

  [[nodiscard]] Vocabulary words_for(const Field& rule) const {
    Vocabulary words = with_definitions(rule, kernel_words_);
    for (const Field& item : rule.list("operators")) {
      const tensor::Operator* definition = tensor::find_operator(item.text());
      if (definition == nullptr) return with_definitions(rule, kernel_words_);
      for (const tensor::AttributeSpec& spec : definition->attributes)
        words.attributes.emplace_back(spec.name);
    }
    return words;
  }

  void read_missing_kernels(const Field& field) {
    field.allow_keys({"operators", "types", "before_opset"});
    for (const char* key : {"operators", "types"}) {
      if (field.list(key).empty()) field[key].fail("the list is empty");
    }
    const auto before = static_cast<int>(std::min(field.number("before_opset", 1e6), 1e6));
    for (const Field& name : field.list("operators")) {
      if (frontend::since_version(name.text(), frontend::newest_opset()) == 0 &&
          frontend::since_version(name.text(), kOpsetBeforeRemovals) == 0) {
        name.fail(fmt::format("ONNX has no operator '{}'", io::printable(name.text())));
      }
      for (const Field& type : field.list("types")) {
        const auto element = tensor::element_type_named(type.text());
        if (!element) type.fail("expected an element type, such as 'float' or 'int64'");
        profile_.missing_kernels.push_back({name.text(), *element, before});
      }
    }
  }

  void read_limits(const Field& root) {
    if (const auto listed = root.find("operators")) {
      tensor::HardLimits::Operators names;
      for (const Field& entry : root.list("operators")) {
        const std::string name = entry.text();
        names.insert(entry.locating([&] { return frontend::listed_operator(name); }));
      }
      if (names.empty()) listed->fail("the list is empty");
      profile_.limits.operators = std::make_shared<const decltype(names)>(std::move(names));
    }
    if (const auto rank = root.find("max_rank")) {
      const auto whole = static_cast<int>(std::min(rank->number(), 1e6));
      if (whole < 1 || whole != rank->number()) rank->fail("expected a whole number from 1");
      profile_.limits.max_rank = whole;
    }
  }

  // A new name may serve the user's own rules, but one that is nearly a known one is a slip.
  void read_thresholds(const Field& field) {
    const auto known = std::views::keys(profile_.thresholds) | std::ranges::to<Strings>();
    for (const auto& [name, value] : field.members()) {
      if (name == "note") continue;
      const std::string hint = io::did_you_mean(name, known);
      if (!hint.empty() && !std::ranges::contains(known, name))
        field.fail(fmt::format("unknown threshold '{}'{}", io::printable(name), hint));
      profile_.thresholds[name] = value.number();
    }
  }

  void read_device(const Field& field) {
    field.allow_keys({"name", "launch", "gigaflops", "gigabytes_per_second", "thread_gain",
                      "thread_grain", "cache_bytes", "layouts"});
    const Device device{.name = field["name"].text(),
                        .launch = rate(field["launch"]),
                        .step = rate_of_speed(field["gigaflops"], 2e-3),
                        .byte = rate_of_speed(field["gigabytes_per_second"], 1e-3),
                        .steps_per_microsecond = field["gigaflops"].positive() * 1e3 / 2,
                        .bytes_per_microsecond = field["gigabytes_per_second"].positive() * 1e3,
                        .thread_gain = field.number("thread_gain", 0),
                        .thread_grain = std::max(field.number("thread_grain", 1), 1e-3),
                        .cache_bytes = field.number("cache_bytes", 0)};
    add_place(field["name"], "plain");
    for (const Field& layout : field.list("layouts")) add_place(layout, layout.text());
    profile_.devices.push_back(device);
  }

  void add_place(const Field& name, std::string layout) {
    if (std::ranges::contains(place_names_, name.text())) name.fail("this name is taken");
    if (place_names_.size() == kMostPlaces) {
      name.fail(fmt::format("a profile may have {} devices and layouts in all", kMostPlaces));
    }
    place_names_.push_back(name.text());
    profile_.places.push_back({name.text(), std::move(layout), profile_.devices.size()});
  }

  void read_conversion(const Field& field) {
    field.allow_keys({"name", "from", "to", "time"});
    const Vocabulary words{.subjects = {"y"}, .definitions = kernel_words_.definitions};
    profile_.conversions.push_back({field["name"].text(), place(field["from"]), place(field["to"]),
                                    time(field["time"], words)});
  }

  void find_routes(const Field& root) {
    const std::size_t count = profile_.places.size();
    for (std::size_t source = 0; source < count; ++source) {
      auto& routes = profile_.routes.emplace_back(count);
      for (std::deque<std::size_t> reached{source}; !reached.empty(); reached.pop_front()) {
        for (std::size_t step = 0; step < profile_.conversions.size(); ++step) {
          const ConversionRule& rule = profile_.conversions[step];
          if (rule.from != reached.front() || rule.to == source || !routes[rule.to].empty())
            continue;
          routes[rule.to] = routes[rule.from];
          routes[rule.to].push_back(step);
          reached.push_back(rule.to);
        }
      }
      for (std::size_t destination = 0; destination < count; ++destination) {
        if (destination == source || !routes[destination].empty()) continue;
        root.fail(fmt::format("no conversions lead from '{}' to '{}'",
                              io::printable(place_names_[source]),
                              io::printable(place_names_[destination])));
      }
    }
  }

  void read_placement(const Field& field) {
    field.allow_keys({"operators", "let", "when", "runs", "reads", "writes", "follows", "fails"});
    const Field runs = field["runs"];
    Vocabulary words = words_for(field);
    words.kernel = false;
    profile_.placement.push_back({.operators = operators(field),
                                  .when = condition(field, words),
                                  .runs = place(runs),
                                  .reads = place(field.find("reads").value_or(runs)),
                                  .writes = place(field.find("writes").value_or(runs)),
                                  .follows = field.flag("follows"),
                                  .fails = field.flag("fails")});
  }

  void read_kernel(const Field& field) {
    field.allow_keys(
        {"operators", "in", "let", "when", "time", "slowdown", "launches", "view", "serial"});
    const Vocabulary words = words_for(field);
    KernelRule rule{.operators = operators(field),
                    .places = places(field),
                    .when = condition(field, words),
                    .slowdown = field.number("slowdown", 1),
                    .launches = field.number("launches", 1),
                    .view = field.flag("view"),
                    .serial = field.flag("serial")};
    if (const auto terms = field.find("time")) rule.time = time(*terms, words);
    if (rule.view && !rule.time) rule.time.emplace();
    profile_.kernels.push_back(std::move(rule));
  }

  void learn_fused_names(const Field& root) {
    for (const Field& rule : root.list("fusions")) {
      const std::string replacement = rule["to"].text();
      fused_names_.push_back(rule["to"].locating([&] { return Tokens(replacement).name(); }));
      if (const auto kernel = rule.find("kernel")) fused_names_.push_back(kernel->text());
    }
  }

  Pattern pattern(Tokens& tokens, Strings& slots, int depth) const {
    if (depth > kMostJsonNesting) tokens.fail("it nests too deeply");
    std::string label;
    std::string name = tokens.name();
    if (tokens.accept(":")) label = std::exchange(name, tokens.name());
    if (label.empty() && tokens.peek() != "(" && tokens.peek() != "|") {
      return {.slot = slot_of(name, slots)};
    }
    Strings names;
    resolve(name, names);
    while (tokens.accept("|")) resolve(tokens.name(), names);
    Pattern result{.slot = slot_of(label, slots), .operators = Names(std::move(names))};
    tokens.expect("(");
    do {
      result.more_operands = tokens.accept("...");
      if (!result.more_operands) result.operands.push_back(pattern(tokens, slots, depth + 1));
    } while (!result.more_operands && tokens.accept(","));
    tokens.expect(")");
    return result;
  }

  Fusion pattern_of(std::string_view text, Strings& slots) const {
    Tokens tokens(text);
    Fusion fusion{.pattern = pattern(tokens, slots, 0)};
    tokens.expect_end();
    if (!fusion.pattern.operators) tokens.fail("expected an operator");
    fusion.slots = slots.size();
    return fusion;
  }

  static void read_replacement(std::string_view text, Strings slots, Fusion& fusion) {
    Tokens tokens(text);
    fusion.name = tokens.name();
    tokens.expect("(");
    do {
      const std::string name = tokens.name();
      fusion.operands.push_back(slot_of(name, slots));
      if (slots.size() > fusion.slots) tokens.fail(fmt::format("'from' has no '{}'", name));
    } while (tokens.accept(","));
    tokens.expect(")");
    tokens.expect_end();
  }

  static bool is_operator(const Pattern& pattern, std::size_t slot) {
    if (pattern.operators && pattern.slot == slot) return true;
    return std::ranges::any_of(pattern.operands,
                               [&](const Pattern& operand) { return is_operator(operand, slot); });
  }

  void read_fusion(const Field& field) {
    field.allow_keys({"from", "to", "let", "when", "main", "kernel", "in", "native", "shared",
                      "ordered", "forced", "time"});
    Vocabulary words = with_definitions(field, {.definitions = kernel_words_.definitions});
    const std::string from = field["from"].text();
    const std::string to = field["to"].text();
    Fusion fusion = field["from"].locating([&] { return pattern_of(from, words.subjects); });
    field["to"].locating([&] { read_replacement(to, words.subjects, fusion); });
    fusion.when = condition(field, words);
    if (const auto main = field.find("main")) {
      fusion.main = main->one_of(words.subjects, "label");
      if (!is_operator(fusion.pattern, *fusion.main)) main->fail("it must label an operator");
    }
    if (const auto kernel = field.find("kernel")) fusion.kernel = kernel->text();
    fusion.places = places(field);
    for (const Field& name : field.list("native")) {
      fusion.native.push_back(name.one_of(words.subjects, "variable"));
    }
    for (const Field& name : field.list("shared")) {
      fusion.shared.push_back(name.one_of(words.subjects, "label"));
    }
    fusion.ordered = field.flag("ordered");
    fusion.forced = field.flag("forced");
    if (const auto terms = field.find("time")) fusion.time = time(*terms, words);
    profile_.fusions.push_back(std::move(fusion));
  }

  // We write such a chain as one node, so this holds on every target.
  void join_slice_chains() {
    Strings slots;
    Fusion fusion = pattern_of("Slice(Slice(x))", slots);
    read_replacement("Slice(x)", slots, fusion);
    fusion.main = fusion.pattern.slot;
    profile_.fusions.push_back(std::move(fusion));
  }

  Profile profile_;
  Vocabulary kernel_words_{.subjects = {"a", "b", "c", "d", "e", "y"}, .kernel = true};
  Strings place_names_;
  Strings fused_names_;
};

Json parse_json(std::string_view text, const std::string& file) {
  const auto limit_depth = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > kMostJsonNesting) throw Error(file, "the profile nests too deeply");
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::parse_error& error) {
    const std::size_t offset = std::min(std::max<std::size_t>(error.byte, 1) - 1, text.size());
    throw Error::in_text(file, text, offset, "a profile must be valid JSON");
  } catch (const Json::exception& error) {
    throw Error(file, io::printable(error.what()));
  }
}

// By the FNV-1a hash of all but white space.
bool was_built_in_at_version_1(std::string_view text) {
  constexpr std::array<std::uint64_t, 4> kHashes = {0x33d5ca3cebae4e19, 0xb28a57c55b948f8b,
                                                    0xa25df12fe3d370f3, 0xac4a5f0fcbcbe64d};
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : text) {
    if (letter > ' ') hash = (hash ^ letter) * 0x100000001b3;
  }
  return std::ranges::contains(kHashes, hash);
}

// Version 1 skipped groups for the built-in profiles only, and had the other defaults fixed.
void migrate_from_version_1(Json& json, std::string_view text) {
  if (!was_built_in_at_version_1(text)) json.emplace("skip_groups", Json::array());
  // Only these two described a runtime.
  const Json name = json.value("name", Json());
  if (name == "ort-cpu" || name == "ort-cpu, calibrated") json.emplace("runtime", "onnxruntime");
}

}  // namespace

Names::Names(std::vector<std::string> names) : sorted_(std::move(names)) {
  std::ranges::sort(sorted_);
}

bool Names::contains(std::string_view name) const {
  return sorted_.empty() || std::ranges::binary_search(sorted_, name, std::less<>{});
}

Profile parse_profile(std::string_view text, const std::string& file) {
  Json json = parse_json(text, file);
  const Field root(json, file, Json::json_pointer());
  const double version = root["version"].number();
  if (version != 1 && version != 2) root["version"].fail("this program reads versions 1 and 2");
  if (version == 1) migrate_from_version_1(json, text);
  const Json defaults = parse_json(profile_defaults_text(), file);
  Profile profile = ProfileReader().read(root, Field(defaults, file, Json::json_pointer()));
  profile.text = text;
  return profile;
}

std::shared_ptr<const Profile> load_profile(const std::string& name_or_path) {
  if (const auto text = builtin_profile_text(name_or_path)) {
    return std::make_shared<Profile>(parse_profile(*text, name_or_path));
  }
  std::error_code ignored;
  if (name_or_path.find_first_of("./") == std::string::npos &&
      !std::filesystem::exists(name_or_path, ignored)) {
    const Strings known = builtin_profiles();
    // "cpu" is one letter from "gpu", which is not what was meant.
    const auto holder = std::ranges::find_if(known, [&](const std::string& name) {
      return !name_or_path.empty() && name.contains(name_or_path);
    });
    throw Error("", fmt::format("the target '{}' is neither a file nor one of {}{}",
                                io::printable(name_or_path), fmt::join(known, ", "),
                                holder != known.end() ? "; did you mean '" + *holder + "'?"
                                                      : io::did_you_mean(name_or_path, known)));
  }
  return std::make_shared<Profile>(parse_profile(io::read_text(name_or_path), name_or_path));
}

const std::string& name_of(const Profile& profile) { return profile.name; }

const std::string& runtime_of(const Profile& profile) { return profile.runtime; }

const std::map<std::string, double>& thresholds_of(const Profile& profile) {
  return profile.thresholds;
}

std::span<const tensor::MissingKernel> missing_kernels_of(const Profile& profile) {
  return profile.missing_kernels;
}

}  // namespace onnxsat::cost
