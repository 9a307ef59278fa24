#include "debug/text.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"

namespace lisse {
namespace {

std::string with_prefix(double amount, const char* unit) {
  const char* prefix = "";
  for (const char* next : {"k", "M", "G", "T", "P"}) {
    if (amount < 999.5) break;
    amount /= 1000;
    prefix = next;
  }
  return fmt::format("{:.3g} {}{}", amount, prefix, unit);
}

// The length of the character that `text` starts with, or 0 if it is not valid UTF-8.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
  if (length == 0 || length > text.size()) return 0;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80, high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    const auto next = static_cast<unsigned char>(text[i]);
    if (next < low || next > high) return 0;
  }
  return length;
}

// Applies `escape` to the `special` characters, and to control characters other than tabs and newlines.
std::string escaped(std::string_view text, std::string_view special, std::string (*escape)(char)) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    const char c = text[0];
    if (length == 0) {
      result += "\xef\xbf\xbd";
    } else if (length == 1 && ((c < ' ' && c != '\t' && c != '\n') || special.find(c) != std::string_view::npos)) {
      result += escape(c);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace

std::string bytes_text(double bytes) { return with_prefix(bytes, "B"); }
std::string flops_text(double flops) { return with_prefix(flops, "FLOP"); }

std::string seconds_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string lines_text(std::vector<Location> lines) {
  std::erase_if(lines, [](Location line) { return line.file == nullptr; });
  const auto key = [](Location line) { return std::tuple(std::string_view(line.file), line.line); };
  std::sort(lines.begin(), lines.end(), [&](Location a, Location b) { return key(a) < key(b); });
  std::string text;
  std::string_view file;
  for (size_t i = 0; i < lines.size();) {
    const Location first = lines[i];
    text += file == first.file ? "," : text.empty() ? "" : " ";
    if (file != first.file) {
      file = first.file;
      text.append(file.substr(file.rfind('/') + 1)).append(":");
    }
    int last = first.line;
    while (i < lines.size() && file == lines[i].file && lines[i].line <= last + 1) last = lines[i++].line;
    text += last == first.line ? std::to_string(last) : fmt::format("{}-{}", first.line, last);
  }
  return text;
}

std::string place_text(const std::vector<Location>& lines, const std::string& scope) {
  return scope.empty() ? lines_text(lines) : fmt::format("{} ({})", lines_text(lines), scope);
}

std::string kernel_name(const std::string& kind, const std::string& operations) {
  if (operations.empty()) return kind;
  if (kind == "loops") return operations;
  return kind + (operations.starts_with("for ") ? " " : " + ") + operations;
}

std::string shortened(std::string name) {
  constexpr size_t kWidest = 48;
  if (name.size() > kWidest) name.replace(kWidest - 3, std::string::npos, "...");
  return name;
}

std::string json_string(std::string_view text) {
  const auto escape = [](char c) { return fmt::format("\\u{:04x}", static_cast<int>(c)); };
  return '"' + escaped(text, "\"\\\t\n", escape) + '"';
}

std::string html_text(std::string_view text) {
  return escaped(text, "&<>\"'", [](char c) { return fmt::format("&#{};", static_cast<int>(c)); });
}

std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += "  " + (alignments[i] == 'r' ? padding + row[i] : row[i] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace lisse
