#include "optimizer/report/markup.h"

#include <fmt/format.h>

#include <cmath>

#include "io/wording.h"
#include "optimizer/report/style_sheet.h"

namespace onnxsat::optimizer {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : io::printable(text)) {
    const bool is_special = std::string_view("<>&\"'").contains(letter);
    result += is_special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string shortened(std::string_view text, std::size_t columns) {
  // From here on, most characters are of scripts that take two columns.
  constexpr unsigned char kFirstWideByte = 0xE3;
  std::string whole = io::printable(text);
  std::size_t width = 0;
  std::size_t start = whole.size();
  for (std::size_t i = whole.size(); i-- > 0;) {
    const auto byte = static_cast<unsigned char>(whole[i]);
    if ((byte & 0xC0) == 0x80) continue;
    width += byte >= kFirstWideByte ? 2 : 1;
    if (width > columns) return "…" + whole.substr(start);
    if (width < columns) start = i;
  }
  return whole;
}

std::string duration(double time) {
  const double size = std::abs(time);
  if (size < 5e-3) return "0";
  if (size < 1e3) return fmt::format("{:.{}f} µs", time, size < 10 ? 2 : 1);
  return size < 1e6 ? fmt::format("{:.2f} ms", time / 1e3) : fmt::format("{:.2f} s", time / 1e6);
}

std::string page_head(std::string_view title) {
  constexpr std::size_t kMostTitleColumns = 600;
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      R"(<meta http-equiv="Content-Security-Policy" )"
      R"(content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">)"
      R"(<meta name="viewport" content="width=device-width"><meta name="version" content="1">)"
      R"(<link rel="icon" href="data:,"><title>{0} · onnxsat</title><style>{1}</style></head>)"
      "\n<body><h1>{0}</h1>",
      escaped(shortened(title, kMostTitleColumns)), kStyleSheet);
}

}  // namespace onnxsat::optimizer
