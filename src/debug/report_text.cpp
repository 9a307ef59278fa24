// Printing a Report.
#include <algorithm>
#include <functional>

#include "base/format.h"
#include "debug/programs.h"
#include "debug/text.h"

namespace lisse {
namespace {

constexpr size_t kMostKernelsShown = 200, kMostUnfusedShown = 10, kMostBuffersShown = 8;

using Rows = std::vector<std::vector<std::string>>;

// A heading over the first `most` rows. Equal rows are shown once, with their number before the first cell.
std::string section(const std::string& heading, const Rows& rows, std::string_view alignments, size_t most) {
  Rows shown;
  auto row = rows.begin();
  while (row != rows.end() && shown.size() < most) {
    const auto next = std::find_if(row, rows.end(), [&](const auto& other) { return other != *row; });
    shown.push_back(*row);
    if (next - row > 1) shown.back()[0].insert(0, fmt::format("{} x ", next - row));
    row = next;
  }
  if (shown.empty()) return "";
  return fmt::format("\n{}\n{}{}", heading, table_text(shown, alignments),
                     row == rows.end() ? "" : fmt::format("  and {} more\n", rows.end() - row));
}

std::string kernels_section(const Report& report) {
  if (report.kernels.empty()) return "";
  Rows rows{{"#", "work", "moved", "runs", "kernel", "lines", "shapes"}};
  for (size_t i = 0; i < report.kernels.size(); ++i) {
    const Report::Kernel& kernel = report.kernels[i];
    if (i > 0 && kernel.segment != report.kernels[i - 1].segment) rows.push_back({"", "", "", "", "(graph break)"});
    std::string indent;
    for (int64_t outer = kernel.parent; outer >= 0; outer = report.kernels[outer].parent) indent += "| ";
    rows.push_back({std::to_string(i), kernel.flops > 0 ? flops_text(kernel.flops) : "", bytes_text(kernel.bytes),
                    std::to_string(kernel.runs), indent + shortened(kernel_name(kernel.kind, kernel.operations)),
                    place_text(kernel.lines, kernel.scope), kernel.shapes});
  }
  return section("Kernels", rows, "rrrrlll", kMostKernelsShown);
}

std::string collectives_section(const Report& report) {
  Rows rows;
  for (const Report::Collective& each : report.collectives) {
    rows.push_back({bytes_text(each.bytes), lines_text({each.where}), collective_text(each)});
  }
  return section("Collectives", rows, "rll", kMostKernelsShown);
}

}  // namespace

std::string collective_text(const Report::Collective& collective) {
  return fmt::format("{} over {}{}{}", collective.kind, join(collective.axes, ", ", std::identity()),
                     collective.runs == 1 ? "" : fmt::format(", {} times", collective.runs),
                     collective.is_fallback ? " (a fallback: the operation needs this axis whole)" : "");
}

std::string headline(const Report& report) {
  const auto counted = [](size_t count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  return fmt::format("{}, {}, {}, {} moved, peak memory {} ({} allocated)", counted(report.kernels.size(), "kernel"),
                     counted(report.breaks.size(), "graph break"), flops_text(report.flops), bytes_text(report.bytes),
                     bytes_text(report.peak_bytes), bytes_text(report.allocated_bytes));
}

std::string to_string(const Report& report) {
  Rows breaks, unfused, buffers, undivided;
  for (const Report::Buffer& b : report.undivided)
    undivided.push_back({bytes_text(b.bytes), b.array, lines_text({b.where})});
  for (const Report::Break& made : report.breaks) breaks.push_back({lines_text({made.where}), made.cause});
  for (const Report::Unfused& u : report.unfused) {
    unfused.push_back({bytes_text(u.bytes), fmt::format("#{} to #{}", u.producer, u.consumer), u.array,
                       lines_text({u.where}), u.reason});
  }
  for (const Report::Buffer& b : report.buffers)
    buffers.push_back({bytes_text(b.bytes), b.array, lines_text({b.where})});
  const std::string peak = report.peak_kernel < 0 ? "" : fmt::format(", in kernel #{}", report.peak_kernel);
  return report.name + ": " + headline(report) + "\n" + section("Graph breaks", breaks, "rl", breaks.size()) +
         collectives_section(report) +
         section("Sizes that don't divide (a fallback to replication)", undivided, "rll", kMostKernelsShown) +
         kernels_section(report) + section("Not fused", unfused, "rllll", kMostUnfusedShown) +
         section("Largest buffers at the peak" + peak, buffers, "rll", kMostBuffersShown);
}

}  // namespace lisse
