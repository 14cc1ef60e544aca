#include "extract/egraph_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "extract/solver/priced_graph.h"
#include "io/error.h"
#include "io/file.h"
#include "io/wording.h"

namespace onnxsat::extract {
namespace {

using Json = nlohmann::json;

// Deeper than any e-graph file, and shallow enough for the library's recursive functions.
constexpr std::size_t kMaxNesting = 64;

std::string in_quotes(std::string_view name) { return fmt::format("'{}'", io::printable(name)); }

// Finds what the parser would accept in silence: a repeated key, of which it keeps the last.
class SyntaxCheck : public nlohmann::json_sax<Json> {
 public:
  SyntaxCheck(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (keys_.back().insert(name).second) return true;
    throw Error(file_, fmt::format("the key {} appears twice in one object", in_quotes(name)));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    // The library's message repeats the place, and may quote any amount of the file.
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 120));
    const std::size_t offset = std::min(std::max<std::size_t>(position, 1) - 1, text_.size());
    throw Error::in_text(file_, text_, offset, "not valid JSON: " + io::printable(cause));
  }

 private:
  bool open() {
    if (keys_.size() == kMaxNesting) throw Error(file_, "the JSON is nested too deeply");
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view text_;
  const std::string& file_;
  std::vector<std::set<std::string>> keys_;
};

class Reader {
 public:
  explicit Reader(const std::string& file) : file_(file), place_(file) {}

  NamedProblem read(const Json& document) {
    expect(document.is_object(), document, "an e-graph", "an object");
    if (const auto version = document.find("version"); version != document.end() && *version != 1) {
      fail("'version' must be 1; the file may be from a newer onnxsat");
    }
    const Json& nodes = required(document, "nodes");
    expect(nodes.is_object(), nodes, "'nodes'", "an object of nodes by id");
    for (const auto& [name, node] : nodes.items()) declare_node(name, node);
    NodeId id = 0;
    for (const Json& node : nodes) link_children(id++, node);
    place_ = file_;
    read_roots(required(document, "root_eclasses"));
    if (document.contains("byte_budget"))
      result_.problem.budget = bytes_of(document, "byte_budget");
    check_roots_have_terms();
    return std::move(result_);
  }

 private:
  [[noreturn]] void fail(std::string cause) const { throw Error(place_, std::move(cause)); }

  void expect(bool holds, const Json& value, std::string_view what, std::string_view type) const {
    if (!holds)
      fail(fmt::format("{} must be {}, but is of type {}", what, type, value.type_name()));
  }

  const Json& required(const Json& object, const std::string& key) const {
    if (const auto found = object.find(key); found != object.end()) return *found;
    for (const auto& [name, value] : object.items()) reject_misspelling(name, std::array{key});
    fail(fmt::format("'{}' is missing", key));
  }

  // Other writers add keys of their own, so only one that resembles ours is an error.
  void reject_misspelling(const std::string& key, std::span<const std::string> known) const {
    if (std::ranges::contains(known, key)) return;
    const std::string hint = io::did_you_mean(key, known);
    if (!hint.empty()) fail(fmt::format("unknown key {}{}", in_quotes(key), hint));
  }

  const std::string& text_of(const Json& value, std::string_view what) const {
    expect(value.is_string(), value, what, "a string");
    return value.get_ref<const std::string&>();
  }

  void enter_node(const std::string& name) {
    place_ = fmt::format("{}: node {}", file_, in_quotes(name));
  }

  void declare_node(const std::string& name, const Json& node) {
    static const std::array<std::string, 4> keys = {"children", "eclass", "cost", "subsumed"};
    enter_node(name);
    expect(node.is_object(), node, "a node", "an object");
    for (const auto& [key, value] : node.items()) {
      if (key != "op") reject_misspelling(key, keys);
    }
    const std::string& class_name = text_of(required(node, "eclass"), "'eclass'");
    const auto [owner, is_new] = classes_.try_emplace(class_name, result_.problem.class_count);
    if (is_new) {
      result_.problem.add_class();
      result_.class_names.push_back(class_name);
    }
    nodes_[name] = result_.problem.add_node(
        {.owner = owner->second, .cost = cost_of(node), .bytes = bytes_of(node, "bytes")});
    result_.node_names.push_back(name);
    result_.node_operators.push_back(node.contains("op") ? text_of(node["op"], "'op'") : "");
  }

  [[nodiscard]] std::int64_t bytes_of(const Json& object, const std::string& key) const {
    constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 61;
    const auto found = object.find(key);
    if (found == object.end()) return 0;
    if (!found->is_number_unsigned() || found->get<std::uint64_t>() > kMostBytes)
      fail(fmt::format("'{}' must be a whole number from 0 to 2^61", key));
    return found->get<std::int64_t>();
  }

  [[nodiscard]] double cost_of(const Json& node) const {
    if (const auto subsumed = node.find("subsumed"); subsumed != node.end()) {
      expect(subsumed->is_boolean(), *subsumed, "'subsumed'", "true or false");
      if (subsumed->get<bool>()) return kUnusable;
    }
    const auto found = node.find("cost");
    if (found == node.end()) return 1;
    if (found->is_null()) return kUnusable;  // how serde writes an infinity
    expect(found->is_number(), *found, "'cost'", "a number");
    const auto cost = found->get<double>();
    if (cost < 0) fail(fmt::format("'cost' is {}, but must not be negative", cost));
    // Some writers give the largest double for an infinity.
    return cost > kLargestCost ? kUnusable : cost;
  }

  void link_children(NodeId id, const Json& node) {
    const auto children = node.find("children");
    if (children == node.end()) return;
    enter_node(result_.node_names[id]);
    expect(children->is_array(), *children, "'children'", "a list of node ids");
    std::vector<Node>& nodes = result_.problem.nodes;
    for (const Json& child : *children) {
      const std::string& name = text_of(child, "a child");
      const auto found = nodes_.find(name);
      if (found == nodes_.end()) {
        const bool is_class = classes_.contains(name);
        fail(fmt::format("its child {} is not a node{}", in_quotes(name),
                         is_class ? "; name one of that e-class's nodes instead" : ""));
      }
      nodes[id].children.push_back(nodes[found->second].owner);
    }
  }

  void read_roots(const Json& roots) {
    expect(roots.is_array(), roots, "'root_eclasses'", "a list of e-class ids");
    if (roots.empty()) fail("'root_eclasses' is empty, so there is nothing to extract");
    for (const Json& root : roots) {
      const std::string& name = text_of(root, "a root");
      const auto found = classes_.find(name);
      if (found == classes_.end()) {
        fail(fmt::format("the root {} is the e-class of no node", in_quotes(name)));
      }
      result_.problem.roots.push_back(found->second);
    }
  }

  // Extraction would notice too, but knows neither the file nor the class's name.
  void check_roots_have_terms() const {
    PricedGraph graph;
    for (const Node& node : result_.problem.nodes) {
      graph.nodes.push_back({node.owner, node.children, {}, node.cost == kUnusable});
    }
    graph.index(result_.problem.class_count);
    const Choices choices = derive(graph, graph.weights(), Combine::kMax).choices;
    for (const ClassId root : result_.problem.roots) {
      if (choices[root] != kNoNode) continue;
      fail(fmt::format("every term of the root {} has a cycle or an unusable node",
                       in_quotes(result_.class_names[root])));
    }
  }

  const std::string& file_;
  std::string place_;
  NamedProblem result_;
  std::unordered_map<std::string, ClassId> classes_;
  std::unordered_map<std::string, NodeId> nodes_;
};

std::string name_of(const std::vector<std::string>& names, char prefix, std::size_t id) {
  return id < names.size() ? names[id] : fmt::format("{}{}", prefix, id);
}

std::string dump(const Json& document) {
  return document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

NamedProblem read_egraph(const std::string& path) {
  return parse_egraph(io::read_text(path), path);
}

NamedProblem parse_egraph(std::string_view text, const std::string& file) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw Error(file, "the file is empty; expected an e-graph in egraph-serialize JSON");
  }
  SyntaxCheck check(text, file);
  Json::sax_parse(text, &check);
  return Reader(file).read(Json::parse(text));
}

std::string egraph_json(const NamedProblem& egraph) {
  const Problem& problem = egraph.problem;
  const auto class_name = [&](ClassId id) { return name_of(egraph.class_names, 'c', id); };
  // The format names a child by any node of its class, so an empty class gets an unusable one.
  std::vector<std::string> stand_ins(problem.class_count);
  for (std::size_t id = problem.nodes.size(); id-- > 0;) {
    stand_ins.at(problem.nodes[id].owner) = name_of(egraph.node_names, 'n', id);
  }
  Json nodes = Json::object();
  const auto write_node = [&](const std::string& name, const std::string& op, const Node& node) {
    Json& entry = nodes[name];
    entry = {{"op", op}, {"eclass", class_name(node.owner)}, {"children", Json::array()}};
    for (const ClassId child : node.children) entry["children"].push_back(stand_ins.at(child));
    if (node.cost == kUnusable) entry["subsumed"] = true;
    if (node.cost != kUnusable) entry["cost"] = node.cost;
    if (problem.budget && node.bytes > 0) entry["bytes"] = node.bytes;
  };
  for (ClassId id = 0; id < problem.class_count; ++id) {
    if (!stand_ins[id].empty()) continue;
    stand_ins[id] = class_name(id) + ".empty";
    write_node(stand_ins[id], "", {.owner = id, .cost = kUnusable});
  }
  for (NodeId id = 0; id < problem.nodes.size(); ++id) {
    write_node(name_of(egraph.node_names, 'n', id), name_of(egraph.node_operators, 'n', id),
               problem.nodes[id]);
  }
  Json document = {{"version", 1}, {"nodes", std::move(nodes)}, {"root_eclasses", Json::array()}};
  for (const ClassId root : problem.roots) document["root_eclasses"].push_back(class_name(root));
  if (problem.budget) document["byte_budget"] = *problem.budget;
  return dump(document);
}

std::string selection_json(const NamedProblem& egraph, const Selection& selection) {
  Json choices = Json::object();
  for (const ClassId id : selection.order) {
    choices[name_of(egraph.class_names, 'c', id)] =
        name_of(egraph.node_names, 'n', selection.choices[id]);
  }
  return dump({{"version", 1},
               {"cost", selection.cost},
               {"lower_bound", selection.lower_bound},
               {"gap", selection.gap()},
               {"choices", std::move(choices)}});
}

}  // namespace onnxsat::extract
