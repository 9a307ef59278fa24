#include "nn/paths.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/format.h"

namespace lisse {
namespace {

using Steps = std::vector<std::string>;

// `.a[0]['b']` and `a.0.b` both give a, 0, b.
Steps steps_of(std::string_view path) {
  Steps steps(1);
  for (const char c : path) {
    if (c == '.' || c == '[' || c == ']') {
      steps.emplace_back();
    } else if (c != '\'' && c != '"') {
      steps.back() += c;
    }
  }
  std::erase(steps, "");
  return steps;
}

std::string dotted(std::span<const std::string> steps) {
  return join(steps, ".", [](const std::string& step) { return step; });
}

// On a mismatch, the latest star takes one more character.
bool step_matches(std::string_view pattern, std::string_view step) {
  size_t p = 0, s = 0, after_star = 0, star_end = 0;
  while (s < step.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      after_star = ++p;
      star_end = s;
    } else if (p < pattern.size() && pattern[p] == step[s]) {
      ++p, ++s;
    } else if (after_star > 0) {
      p = after_star;
      s = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string in_units(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1000;
  std::string_view prefixes = "kMGTPE";
  for (; size >= 999.95; size /= 1000) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}B", size, prefixes[0]);
}

struct Row {
  std::string name, type{};
  int64_t arrays = 0, elements = 0, bytes = 0;

  void add(const ArrayType& array) {
    type = ++arrays == 1 ? to_string(array) : fmt::format("{} arrays", arrays);
    elements += element_count(array.shape).value();
    bytes += array.nbytes();
  }
};

// In characters, taking UTF-8.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U; });
}

}  // namespace

std::vector<bool> match_paths(const std::string& pattern, const std::vector<std::string>& paths) {
  const Steps wanted = steps_of(pattern);
  std::vector<bool> matches;
  for (const std::string& path : paths) {
    const Steps steps = steps_of(path);
    const auto found = std::search(steps.begin(), steps.end(), wanted.begin(), wanted.end(),
                                   [](const auto& step, const auto& part) { return step_matches(part, step); });
    matches.push_back(!wanted.empty() && found != steps.end() && (!pattern.starts_with('.') || found == steps.begin()));
  }
  if (std::ranges::count(matches, true) > 0) return matches;
  const std::string some = join(std::span(paths).first(std::min<size_t>(paths.size(), 6)), ", ",
                                [](const std::string& path) { return dotted(steps_of(path)); });
  throw ValueError(fmt::format("the pattern \"{}\" matches none of the tree's {} arrays", pattern, paths.size()),
                   {.detail = paths.empty() ? "" : "their paths begin with " + some,
                    .hint = "a pattern is whole steps of a path, as summary shows them; * stands for part of one"});
}

std::string summary_table(const std::vector<std::string>& paths, const std::vector<ArrayType>& types,
                          std::optional<int64_t> depth) {
  if (depth && *depth < 1) throw ValueError(fmt::format("summary needs a depth of 1 or more, but got {}", *depth));
  std::vector<Row> rows;
  Row total{"total"};
  for (size_t i = 0; i < paths.size(); ++i) {
    const Steps steps = steps_of(paths[i]);
    const std::string name = dotted(std::span(steps).first(std::min<size_t>(steps.size(), depth.value_or(INT64_MAX))));
    if (rows.empty() || rows.back().name != name) rows.push_back({name});
    rows.back().add(types[i]);
    total.add(types[i]);
  }
  rows.push_back(total);

  std::vector<std::array<std::string, 4>> cells{{"path", "type", "elements", "size"}};
  for (const Row& row : rows) cells.push_back({row.name, row.type, with_commas(row.elements), in_units(row.bytes)});
  std::array<size_t, 4> widths{};
  for (const auto& line : cells) {
    for (size_t c = 0; c < 4; ++c) widths[c] = std::max(widths[c], width_of(line[c]));
  }
  return join(cells, "\n", [&](const auto& line) {
    return fmt::format("{:<{}}  {:<{}}  {:>{}}  {:>{}}", line[0], widths[0], line[1], widths[1], line[2], widths[2],
                       line[3], widths[3]);
  });
}

}  // namespace lisse
