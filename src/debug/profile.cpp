#include "lisse/profile.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/context.h"
#include "base/format.h"
#include "base/scopes.h"
#include "debug/text.h"
#include "io/atomic_file.h"
#include "runtime/timeline.h"

namespace lisse {
namespace {

constexpr double kNanosecond = 1e-9;

std::vector<Location> lines_of(const Timeline::Total& total) {
  if (total.caller.file == nullptr) return total.step->lines;
  return {unpack(total.caller).line};
}

std::string scope_of(const Timeline::Total& total) {
  return total.caller.file == nullptr ? total.step->scope : scope_text(total.caller);
}

std::string paths_of(const std::vector<Location>& lines) {
  return join(lines, " ", [](Location line) { return to_string(line); });
}

// In billions a second.
std::string rate_text(double amount, double seconds) {
  return amount == 0 || seconds == 0 ? "" : fmt::format("{:.1f}", amount / seconds / 1e9);
}

// The part of a trace event that all the runs of a step share.
std::string event_fields(const Timeline::Total& total) {
  const StepDescription& step = *total.step;
  return fmt::format(R"("name":{},"cat":{},"args":{{"shapes":{},"lines":{},"scope":{},"flops":{:.0f},"bytes":{:.0f}}})",
                     json_string(kernel_name(step.kind, step.operations)), json_string(step.kind),
                     json_string(step.shapes), json_string(paths_of(lines_of(total))), json_string(scope_of(total)),
                     step.flops, step.bytes);
}

}  // namespace

Profile::Profile(std::shared_ptr<const Timeline> timeline) : timeline_(std::move(timeline)) {
  std::unordered_map<std::string, size_t> rows;
  for (const Timeline::Total& total : timeline_->totals) {
    if (total.calls == 0) continue;
    const StepDescription& step = *total.step;
    std::vector<Location> lines = lines_of(total);
    const std::string key =
        fmt::format("{}\n{}\n{}\n{}\n{}", step.kind, step.operations, step.shapes, paths_of(lines), scope_of(total));
    const auto [row, is_new] = rows.try_emplace(key, kernels_.size());
    if (is_new)
      kernels_.push_back({step.kind, step.operations, step.shapes, std::move(lines), 0, 0, 0, 0, scope_of(total)});
    KernelTime& kernel = kernels_[row->second];
    kernel.calls += total.calls;
    kernel.seconds += static_cast<double>(total.nanoseconds) * kNanosecond;
    if (total.is_parent) continue;
    kernel.flops += step.flops * static_cast<double>(total.calls);
    kernel.bytes += step.bytes * static_cast<double>(total.calls);
  }
  std::stable_sort(kernels_.begin(), kernels_.end(),
                   [](const KernelTime& a, const KernelTime& b) { return a.seconds > b.seconds; });
}

double Profile::seconds() const { return static_cast<double>(timeline_->nanoseconds) * kNanosecond; }

std::string Profile::table(int64_t rows) const {
  KernelTime all, rest;
  for (const KernelTime& kernel : kernels_) all.seconds += kernel.seconds;
  std::vector<std::vector<std::string>> cells{
      {"time", "share", "calls", "GFLOP/s", "GB/s", "kernel", "lines", "shapes"}};
  const auto add_row = [&](const KernelTime& kernel) {
    cells.push_back({seconds_text(kernel.seconds), fmt::format("{:.1f}%", 100 * kernel.seconds / all.seconds),
                     std::to_string(kernel.calls), rate_text(kernel.flops, kernel.seconds),
                     rate_text(kernel.bytes, kernel.seconds), shortened(kernel_name(kernel.kind, kernel.operations)),
                     place_text(kernel.lines, kernel.scope), kernel.shapes});
  };
  const auto add_to = [](KernelTime& sum, const KernelTime& kernel) {
    sum.calls += kernel.calls;
    sum.seconds += kernel.seconds;
    sum.flops += kernel.flops;
    sum.bytes += kernel.bytes;
  };
  KernelTime computing;
  for (const KernelTime& kernel : kernels_) {
    if (kernel.kind != "compile") add_to(computing, kernel);
    std::cmp_less_equal(cells.size(), rows) ? add_row(kernel) : add_to(rest, kernel);
  }
  rest.kind = fmt::format("({} more)", kernels_.size() + 1 - cells.size());
  if (rest.calls > 0) add_row(rest);
  return fmt::format("{} in all, {} of it in {} runs of kernels: {}, {} moved\n{}", seconds_text(seconds()),
                     seconds_text(computing.seconds), computing.calls, flops_text(computing.flops),
                     bytes_text(computing.bytes), kernels_.empty() ? "" : table_text(cells, "rrrrrlll"));
}

void Profile::trace(const std::string& path) const {
  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)"
                     "\n"
                     R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"Lisse"}})";
  for (size_t i = 0; i < timeline_->threads.size(); ++i) {
    json += fmt::format(
        ",\n"
        R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":{}}}}})",
        i + 1, json_string(timeline_->threads[i]));
  }
  std::vector<std::string> fields;
  fields.reserve(timeline_->totals.size());
  for (const Timeline::Total& total : timeline_->totals) fields.push_back(event_fields(total));
  const auto microseconds = [](int64_t time) { return fmt::format("{}.{:03}", time / 1000, time % 1000); };
  for (const Timeline::Event& event : timeline_->events) {
    json += fmt::format(
        ",\n"
        R"({{"ph":"X","pid":1,"tid":{},"ts":{},"dur":{},{}}})",
        event.thread + 1, microseconds(event.start), microseconds(event.nanoseconds), fields[event.total]);
  }
  json += "\n]}\n";
  io::write_atomically(path, [&](const io::Descriptor& file) { file.write(json); });
}

Profiler::Profiler(Caller /*caller*/) { start_timeline(); }

Profiler::~Profiler() {
  if (is_running_) stop_timeline();
}

Profile Profiler::stop() {
  if (!std::exchange(is_running_, false)) throw ValueError("this profiler has already been stopped");
  return Profile(std::make_shared<const Timeline>(stop_timeline()));
}

Profile profile(const std::function<void()>& work, Caller caller) {
  Profiler profiler(caller);
  work();
  return profiler.stop();
}

}  // namespace lisse
