#include "exporter/export_rule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "exporter/cases.h"
#include "exporter/python_text.h"
#include "exporter/refusal.h"
#include "exporter/rule_module.h"
#include "exporter/support.h"
#include "frontend/model_file.h"
#include "io/file.h"

namespace onnxsat::exporter {
namespace {

constexpr std::size_t kLongestName = 200;

// The folder comes first on Python's path, so a file there hides the module of its name. These are
// sys.stdlib_module_names, and what the rewriter and the tests import.
constexpr std::string_view kModules =
    " abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit"
    " audioop base64 bdb binascii bisect builtins bz2 cProfile calendar cgi cgitb chunk cmath"
    " cmd code codecs codeop collections colorsys compileall compression concurrent configparser"
    " conftest contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime"
    " dbm decimal difflib dis distutils doctest email encodings ensurepip enum errno"
    " faulthandler fcntl filecmp fileinput fnmatch fractions ftplib functools gc genericpath"
    " getopt getpass gettext glob google graphlib grp gzip hashlib heapq hmac html http idlelib"
    " imaplib imghdr imp importlib inspect io ipaddress itertools json keyword lib2to3 linecache"
    " locale logging lzma mailbox mailcap marshal math mimetypes ml_dtypes mmap modulefinder"
    " msilib msvcrt multiprocessing netrc nis nntplib nt ntpath nturl2path numbers numpy onnx"
    " onnx_ir onnxruntime onnxscript opcode operator optparse os ossaudiodev packaging pathlib"
    " pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint"
    " profile pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat pytest queue quopri"
    " random re readline reprlib resource rlcompleter runpy sched secrets select selectors"
    " shelve shlex shutil signal site smtpd smtplib sndhdr socket socketserver spwd sqlite3"
    " sre_compile sre_constants sre_parse ssl stat statistics string stringprep struct"
    " subprocess sunau sympy symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile"
    " termios test textwrap this threading time timeit tkinter token tokenize tomllib trace"
    " traceback tracemalloc tty turtle turtledemo types typing typing_extensions unicodedata"
    " unittest urllib uu uuid venv warnings wave weakref webbrowser winreg winsound wsgiref"
    " xdrlib xml xmlrpc zipapp zipfile zipimport zlib zoneinfo ";

void require_module_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  if (!std::ranges::all_of(name, is_plain) || name[0] == '_' || is_keyword(name) ||
      name.size() > kLongestName)
    throw Refusal("its name cannot be that of a Python module");
  if (kModules.contains(" " + name + " "))
    throw Refusal("its file would hide the Python module of that name");
  if (name.ends_with("_test") || name.ends_with("_cases"))
    throw Refusal("its name could be that of another rule's tests");
}

std::vector<rules::VariantChoice> choices_of(const rules::Rule& rule) {
  std::vector<rules::VariantChoice> choices;
  const bool is_group = rule.is_group();
  for (int members = is_group ? 2 : 0; members <= (is_group ? rule.scope.arity : 0); ++members) {
    for (rules::VariantChoice choice : rules::variant_choices(rule)) {
      choice.members = members;
      if (rules::make_variant(rule, choice)) choices.push_back(std::move(choice));
    }
  }
  return choices;
}

std::string heading_of_tests(const std::string& name) {
  return fmt::format("Tests of {0}.py. {0}_cases/ has the same models, as pairs.\n", name);
}

// Collects the test file's methods, and the same cases as pairs of models.
class TestWriter {
 public:
  TestWriter(const rules::Rule& rule, std::vector<File>& files) : rule_(rule), files_(files) {}

  void add(const FiringCase& firing) {
    std::string given;
    for (const auto& [input, data] : firing.given) {
      std::vector<std::int64_t> elements;
      for (std::int64_t i = 0; i < data.count(); ++i)
        elements.push_back(static_cast<std::int64_t>(tensor::to_double(data.at(i))));
      given += fmt::format("{}{}: [{}]", given.empty() ? "" : ", ", string_literal(input),
                           fmt::join(elements, ", "));
    }
    add_method("fires " + firing.label, "", firing.before, firing.after,
               fmt::format("_assert_fires(model{})", given.empty() ? "" : ", {" + given + "}"));
  }

  void add(const NearMiss& miss) {
    add_method("stays unless " + miss.guard, "Only this does not hold: " + miss.guard, miss.model,
               miss.model, "_assert_stays(model)");
  }

  [[nodiscard]] std::string module(const std::vector<std::string>& unmissed) const {
    std::string about = heading_of_tests(rule_.name);
    if (!unmissed.empty())
      about +=
          fmt::format("\nNo model was found that fails only:\n  {}\n", fmt::join(unmissed, "\n  "));
    std::string code =
        fmt::format("_HIDES_NON_FINITE = {}\n\n\n", rule_.fast_math ? "True" : "False");
    code += support_for(methods_);
    code += fmt::format("class {}Test(unittest.TestCase):\n{}\n", class_name(rule_), methods_);
    code += "if __name__ == \"__main__\":\n    unittest.main()\n";
    return fmt::format("\"\"\"{}\"\"\"\n\n{}\nfrom {} import rules\n\n{}", long_string_body(about),
                       imports_for(code), rule_.name, code);
  }

 private:
  void add_method(std::string words, const std::string& about, const tensor::Model& before,
                  const tensor::Model& after, const std::string& assertion) {
    words.resize(std::min<std::size_t>(words.size(), 60));
    for (char& c : words) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    const std::string name = names_.take(words);
    const std::string text = frontend::to_text(before);
    methods_ += fmt::format("    def test_{}(self):\n", name);
    if (!about.empty()) methods_ += line_of_code(8, string_literal(about));
    methods_ += fmt::format("        model = \"\"\"\n{}\"\"\"\n{}\n", long_string_body(text),
                            line_of_code(8, assertion));
    const std::string stem = fmt::format("{}_cases/{}", rule_.name, name);
    files_.emplace_back(stem + ".before.onnxtxt", text);
    files_.emplace_back(stem + ".after.onnxtxt", frontend::to_text(after));
  }

  const rules::Rule& rule_;
  std::vector<File>& files_;
  Identifiers names_;
  std::string methods_;
};

Export export_or_refuse(const rules::Rule& rule) {
  require_module_name(rule.name);
  const std::vector<rules::VariantChoice> choices = choices_of(rule);
  const std::string module = rule_module(rule, choices);
  const Cases cases = find_cases(rule, choices);
  if (cases.firing.empty())
    throw Refusal(
        "it would have no test: no small model was found on which it fires and ONNX Runtime runs "
        "both sides");
  Export exported{.name = rule.name,
                  .firing_cases = static_cast<int>(cases.firing.size()),
                  .near_misses = static_cast<int>(cases.near_misses.size()),
                  .unmissed = cases.unmissed};
  TestWriter tests(rule, exported.files);
  for (const FiringCase& firing : cases.firing) tests.add(firing);
  for (const NearMiss& miss : cases.near_misses) tests.add(miss);
  exported.files.emplace_back(rule.name + ".py", module);
  exported.files.emplace_back(rule.name + "_test.py", tests.module(cases.unmissed));
  return exported;
}

// The text of a file that an earlier export wrote, if there is one. Throws Error on any other file.
std::string earlier_export(const std::filesystem::path& path,
                           const std::vector<std::string>& marks) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return "";
  std::ostringstream text;
  if (std::filesystem::is_regular_file(path, ignored)) text << std::ifstream(path).rdbuf();
  const std::string_view header = text.view().substr(0, text.view().find("\nfrom __future__"));
  if (std::ranges::none_of(marks, [&](const std::string& mark) { return header.contains(mark); }))
    throw Error(
        path, "onnxsat did not write this file, so it stays; move it, or export to another folder");
  return text.str();
}

// Only those that the earlier tests name.
void remove_cases(const std::filesystem::path& folder, std::string_view tests) {
  constexpr std::string_view kMethod = "\n    def test_";
  for (std::size_t at = tests.find(kMethod); at != std::string_view::npos;
       at = tests.find(kMethod)) {
    tests.remove_prefix(at + kMethod.size());
    const std::string name(tests.substr(0, tests.find_first_of("(/")));
    std::error_code ignored;
    for (const char* side : {".before.onnxtxt", ".after.onnxtxt"})
      std::filesystem::remove(folder / (name + side), ignored);
  }
}

}  // namespace

Export export_rule(const rules::Rule& rule) {
  try {
    return export_or_refuse(rule);
  } catch (const Refusal& refusal) {
    return {.refusal = refusal.what()};
  }
}

void write_files(const Export& exported, const std::string& folder) {
  if (exported.files.empty()) return;
  const std::string stem = std::filesystem::path(folder) / exported.name;
  earlier_export(stem + ".py",
                 {"\nonnxsat proved this rule, and wrote this file", "\nonnxsat wrote this file"});
  remove_cases(stem + "_cases",
               earlier_export(stem + "_test.py", {heading_of_tests(exported.name)}));
  for (const File& file : exported.files) {
    const std::filesystem::path path = std::filesystem::path(folder) / file.path;
    std::error_code failure;
    std::filesystem::create_directories(path.parent_path(), failure);
    if (failure) throw Error(path.parent_path(), "cannot make the folder: " + failure.message());
    io::write_file(path, file.text);
  }
}

}  // namespace onnxsat::exporter
