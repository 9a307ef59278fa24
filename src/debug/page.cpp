// A Report as one page of HTML. All text passes through html_text, so a user's names and source stay text.

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "base/context.h"
#include "base/format.h"
#include "compiler/cpu/steps.h"
#include "debug/page_style.h"
#include "debug/programs.h"
#include "debug/text.h"
#include "io/atomic_file.h"
#include "ir/text.h"

namespace lisse {
namespace {

constexpr int64_t kLargestSource = 16 << 20;
constexpr int kContextLines = 6;
constexpr size_t kMostBuffersOnPage = 50;

std::string read_from_disk(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kLargestSource) return "";
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<std::string_view> split_lines(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end > 0 && text[end - 1] == '\r' ? end - 1 : end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

class Page {
 public:
  explicit Page(const Report& report) : report_(report) {}

  std::string text(const Report::ReadSource& read_source) {
    // These come first, since they find the lines that the source must show.
    const std::string plot = memory_plot();
    std::string sections = breaks();
    sections += collectives();
    for (const auto part : {&Page::kernels, &Page::unfused, &Page::buffers, &Page::graphs}) sections += (this->*part)();
    return fmt::format(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
        "<meta http-equiv=Content-Security-Policy "
        "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
        "<meta name=viewport content='width=device-width'><title>{0}</title><style>{1}</style>\n"
        "<header><h1>{0}</h1><p>{2}</p>{3}</header>\n"
        "<main><div id=source>{4}</div>\n<div><nav>{5}</nav>{6}</div></main>\n{7}<script>{8}</script></html>\n",
        html_text(report_.name), kPageStyle, headline(report_), plot, source(read_source), links_, sections, assembly_,
        kPageScript);
  }

 private:
  // The attribute that links an element to these lines of the source.
  std::string link(const std::vector<Location>& lines) {
    std::string ids;
    for (const Location line : lines) {
      if (line.file == nullptr) continue;
      const auto [entry, is_new] = lines_[line.file].try_emplace(line.line, ids_.size());
      if (is_new) ids_.emplace(to_string(line), entry->second);
      ids += fmt::format("{} ", entry->second);
    }
    return fmt::format(" data-lines='{}'", ids);
  }

  std::string section(const char* id, const char* title, const std::string& content) {
    if (content.empty()) return "";
    links_ += fmt::format("<a href=#{}>{}</a>", id, title);
    return fmt::format("<section id={}><h2>{}</h2>\n{}</section>\n", id, title, content);
  }

  std::string table(const char* id, const char* title, const std::string& rows) {
    return section(id, title, rows.empty() ? "" : "<table>" + rows + "</table>");
  }

  std::string memory_plot() {
    if (report_.kernels.empty()) return "";
    std::string bars;
    for (int64_t i = 0; i < std::ssize(report_.kernels); ++i) {
      const Report::Kernel& kernel = report_.kernels[i];
      const double height =
          100 * static_cast<double>(kernel.live_bytes) / static_cast<double>(std::max<int64_t>(report_.peak_bytes, 1));
      bars +=
          fmt::format("<rect x={} y={:.1f} width=.94 height={:.1f} data-kernel={}{}{}><title>#{} {}: {}</title></rect>",
                      i, 100 - height, height, i, link(kernel.lines), i == report_.peak_kernel ? " class=peak" : "", i,
                      html_text(kernel_name(kernel.kind, kernel.operations)), bytes_text(kernel.live_bytes));
    }
    return fmt::format(
        "<figure><svg role=img aria-label='Memory over time' viewBox='0 0 {} 100' preserveAspectRatio=none>{}</svg>"
        "<figcaption>Memory in use at each kernel, from 0 to {}. Click a bar, a kernel or a marked line to see what "
        "belongs to it.</figcaption></figure>",
        report_.kernels.size(), bars, bytes_text(report_.peak_bytes));
  }

  std::string breaks() {
    std::string rows;
    for (const Report::Break& made : report_.breaks) {
      rows += fmt::format("<tr{}><td>{}<td>{}\n", link({made.where}), html_text(lines_text({made.where})),
                          html_text(made.cause));
    }
    return table("breaks", "Graph breaks", rows);
  }

  std::string collectives() {
    std::string rows;
    for (const Report::Collective& each : report_.collectives) {
      rows += fmt::format("<tr{}><td>{}<td>{}<td>{}\n", link({each.where}), bytes_text(each.bytes),
                          html_text(lines_text({each.where})), html_text(collective_text(each)));
    }
    return table("collectives", "Collectives", rows);
  }

  std::string assembly_of(const Launch& launch, const std::string* gpu_source) {
    const std::string key = gpu_source != nullptr ? *gpu_source : cpu::code_key(launch);
    if (key.empty()) return "";
    const auto [entry, is_new] = codes_.try_emplace(key, codes_.size());
    if (is_new) {
      poll_interrupt();
      assembly_ += fmt::format("<pre hidden id=code{}>{}</pre>\n", entry->second,
                               html_text(gpu_source != nullptr ? key : cpu::assembly_of(launch)));
    }
    return fmt::format("<pre data-code=code{}></pre>", entry->second);
  }

  std::string kernels() {
    std::string rows;
    for (size_t i = 0; i < report_.kernels.size(); ++i) {
      const Report::Kernel& kernel = report_.kernels[i];
      const Launch& launch = *report_.programs->launches.at(i);
      int depth = 0;
      for (int64_t outer = kernel.parent; outer >= 0; outer = report_.kernels[outer].parent) ++depth;
      rows += fmt::format(
          "<details id=k{0}{1}><summary><span class='number faint'>#{0}</span>"
          "<span style='padding-left:{2}em'>{3}<small>{4} &middot; {5}{6}</small></span>"
          "<span class=number>{7}</span><span class=number>{8}</span></summary><pre>{9}</pre>{10}</details>\n",
          i, link(kernel.lines), 2 * depth, html_text(kernel_name(kernel.kind, kernel.operations)),
          html_text(place_text(kernel.lines, kernel.scope)), html_text(kernel.shapes),
          kernel.runs == 1 ? "" : fmt::format(" &middot; {} runs", kernel.runs),
          kernel.flops > 0 ? flops_text(kernel.flops) : "", bytes_text(kernel.bytes), html_text(to_string(launch)),
          assembly_of(launch, report_.programs->gpu_sources.at(i)));
    }
    return section("kernels", "Kernels", rows);
  }

  std::string unfused() {
    std::string rows;
    for (const Report::Unfused& u : report_.unfused) {
      rows += fmt::format("<tr{}><td class=number>{}<td class='number faint'>#{} to #{}<td>{}<td>{}\n", link({u.where}),
                          bytes_text(u.bytes), u.producer, u.consumer, html_text(u.array), html_text(u.reason));
    }
    return table("unfused", "Not fused", rows);
  }

  std::string buffers() {
    std::string rows;
    for (const Report::Buffer& b : Span(report_.buffers).first(std::min(report_.buffers.size(), kMostBuffersOnPage))) {
      rows += fmt::format("<tr{}><td class=number>{}<td>{}<td>{}\n", link({b.where}), bytes_text(b.bytes),
                          html_text(b.array), html_text(lines_text({b.where})));
    }
    return table("buffers", "Buffers at the peak", rows);
  }

  // The printer ends each node with its line, as a comment. Here that becomes a link.
  std::string graphs() {
    std::string content;
    for (const auto& lowered : report_.programs->all) {
      content += fmt::format("<p class=faint>{}</p><div class=code>", html_text(lowered->title));
      const std::string text = to_string(*lowered->graph, {.locations = true});
      for (const std::string_view line : split_lines(text)) {
        const size_t comment = line.rfind("  # ");
        const auto id = comment == line.npos ? ids_.end() : ids_.find(std::string(line.substr(comment + 4)));
        content += id == ids_.end()
                       ? fmt::format("<div>{}</div>", html_text(line))
                       : fmt::format("<div data-lines={}>{}</div>", id->second, html_text(line.substr(0, comment)));
      }
      content += "</div>\n";
    }
    return section("graph", "Graph", content);
  }

  // Only the lines round those that the program came from.
  std::string source(const Report::ReadSource& read_source) const {
    std::string content;
    for (const auto& [file, used] : lines_) {
      const std::string text = read_source ? read_source(file) : read_from_disk(file);
      const std::vector<std::string_view> lines = split_lines(text);
      content += fmt::format("<h2>{}</h2><div class=code>", html_text(file));
      int next = 1;
      for (const auto& [centre, ignored] : used) {
        const int context = centre <= std::ssize(lines) ? kContextLines : 0;
        if (next > 1 && centre - context > next) content += "<div><i>&vellip;</i></div>";
        const int last = std::max(centre, std::min(centre + context, static_cast<int>(lines.size())));
        for (next = std::max(next, centre - context); next <= last; ++next) {
          content += fmt::format("<div{}><i>{}</i>{}</div>", source_attributes(file, next), next,
                                 next <= std::ssize(lines) ? html_text(lines[next - 1]) : "(the source can't be read)");
        }
      }
      content += "</div>\n";
    }
    return content;
  }

  std::string source_attributes(const std::string& file, int line) const {
    const auto id = lines_.at(file).find(line);
    if (id == lines_.at(file).end()) return "";
    const bool breaks = std::any_of(report_.breaks.begin(), report_.breaks.end(), [&](const Report::Break& made) {
      return made.where.line == line && made.where.file != nullptr && file == made.where.file;
    });
    return fmt::format(" data-lines={}{}", id->second, breaks ? " class=break" : "");
  }

  const Report& report_;
  std::map<std::string, std::map<int, size_t>> lines_;  // by file and line, a number for each
  std::map<std::string, size_t> ids_;                   // the same numbers, by "file:line"
  std::map<std::string, size_t> codes_;
  std::string links_, assembly_;
};

}  // namespace

void Report::html(const std::string& path, const ReadSource& read_source) const {
  if (programs == nullptr) throw ValueError("only a report that explain made has a page");
  const std::string page = Page(*this).text(read_source);
  io::write_atomically(path, [&](const io::Descriptor& file) { file.write(page); });
}

}  // namespace lisse
