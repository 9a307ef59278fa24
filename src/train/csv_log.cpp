#include <fcntl.h>

#include <charconv>

#include "base/format.h"
#include "io/formats.h"
#include "train/logs.h"

namespace lisse::train {
namespace {

std::string cell(const std::string& text) {
  if (text.find_first_of(",\"") == std::string::npos) return text;
  std::string escaped = "\"";
  for (const char c : text) escaped.append(c == '"' ? 2 : 1, c);
  return escaped + '"';
}

// With the fewest digits that give it back.
std::string cell(double value) {
  const auto narrow = static_cast<float>(value);
  return narrow == value ? fmt::format("{}", narrow) : fmt::format("{}", value);
}

// A line that has its end, of any system's kind. A crash can leave half of one, or zeros.
bool take_line(std::string_view& text, std::string_view& line) {
  const size_t end = text.find_first_of("\r\n");
  line = text.substr(0, end);
  if (end == std::string_view::npos || line.find('\0') != std::string_view::npos) return false;
  text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  return true;
}

bool parse_row(std::string_view line, Point& point) {
  const char* end = line.data() + line.size();
  int64_t step = 0;
  const auto [comma, error] = std::from_chars(line.data(), end, step);
  point.x = static_cast<double>(step);
  return error == std::errc() && comma != end && *comma == ',' &&
         std::from_chars(comma + 1, end, point.y).ec == std::errc();
}

}  // namespace

CsvLog::CsvLog(const std::string& path, int64_t last_step) : file_(path, O_RDWR | O_CREAT | O_APPEND) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string text = file_.read(0, file_.size());
  std::string_view rest = text, line;
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  size_t kept = 0;
  for (int64_t number = 1; take_line(rest, line); ++number) {
    Point point{};
    if (number == 1 ? !line.starts_with("step,loss") : !line.empty() && !parse_row(line, point)) {
      throw FileError(fmt::format("line {} of '{}' isn't as the trainer wrote it: {}", number, path, io::quoted(line)),
                      {.hint = "move the file away, and the run goes on with a new one"});
    }
    if (point.x > static_cast<double>(last_step)) break;
    if (number == 1) header_ = line;
    kept = text.size() - rest.size();
  }
  // Rows up to the checkpoint were synced whole, so one of those that lacks its end was saved so by an editor.
  Point last{};
  const bool is_unended = kept == text.size() - rest.size() && rest.find('\0') == std::string_view::npos &&
                          parse_row(rest, last) && last.x <= static_cast<double>(last_step);
  is_unended ? file_.write("\n") : file_.truncate(kept);
}

void CsvLog::add(int64_t step, const Values& values) {
  std::string header = "step,loss", row = fmt::format("{},{}", step, cell(values.at("loss")));
  for (const auto& [name, value] : values) {
    if (name == "loss") continue;
    header += "," + cell(name);
    row += "," + cell(value);
  }
  if (!header_.empty() && header_ != header) {
    throw FileError(fmt::format("'{}' has the columns {}, but step {} has {}", file_.path(), io::quoted(header_), step,
                                io::quoted(header)),
                    {.hint = "move the file away, and the run goes on with a new one"});
  }
  file_.write((header_.empty() ? header + "\n" : "") + row + "\n");
  header_ = header;
}

std::vector<Point> CsvLog::losses() const {
  const std::string text = file_.read(0, file_.size());
  std::vector<Point> points;
  for (std::string_view rest = text, line; take_line(rest, line);) {
    if (Point point{}; parse_row(line, point)) points.push_back(point);
  }
  return points;
}

}  // namespace lisse::train
