#include "train/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/format.h"

namespace lisse::train {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::seconds kLineInterval{60};
constexpr int64_t kFewestLines = 10, kWidestBar = 40;
const std::string kEraseLine = "\r\033[K";

bool has_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int64_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string as_clock(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds + 0.5, 1e15));
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void print(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

std::string describe(const Values& values) {
  std::string text = fmt::format("loss {:.4g}", values.at("loss"));
  for (const auto& [name, value] : values) {
    if (name != "loss") text += fmt::format(", {} {:.4g}", name, value);
  }
  return text;
}

ProgressBar::ProgressBar(bool enabled) : enabled_(enabled), is_terminal_(has_terminal()) {}

ProgressBar::~ProgressBar() {
  if (bar_is_shown_) print("\n");
}

void ProgressBar::say(const std::string& line) {
  if (enabled_) print((std::exchange(bar_is_shown_, false) ? kEraseLine : "") + line + "\n");
}

void ProgressBar::update(const Progress& progress) {
  if (!enabled_) return;
  const Clock::time_point now = Clock::now();
  // The first step compiles, so the rate is measured from its end.
  if (steps_seen_++ == 0) started_ = now;
  loss_since_shown_ += progress.metrics.at("loss");
  ++steps_since_shown_;
  const bool is_due = is_terminal_ ? now - shown_ >= kBarInterval
                                   : now - shown_ >= kLineInterval ||
                                         progress.step % std::max<int64_t>(progress.steps / kFewestLines, 1) == 0;
  if (!is_due && steps_seen_ > 1 && progress.step < progress.steps) return;

  std::string text = fmt::format("step {}/{}  loss {:.4g}", progress.step, progress.steps,
                                 loss_since_shown_ / static_cast<double>(steps_since_shown_));
  if (steps_seen_ > 1) {
    const double each = std::chrono::duration<double>(now - started_).count() / static_cast<double>(steps_seen_ - 1);
    text += each < 1 ? fmt::format("  {:.1f} steps/s", 1 / each) : fmt::format("  {:.1f} s/step", each);
    text += fmt::format("  {} left", as_clock(each * static_cast<double>(progress.steps - progress.step)));
  }
  shown_ = now;
  loss_since_shown_ = 0;
  steps_since_shown_ = 0;
  if (!is_terminal_) return say(text);

  // A line that wrapped could not be erased. The bar's width ignores small changes in the text's.
  const int64_t room = terminal_width() - 1, text_room = std::max<int64_t>(static_cast<int64_t>(text.size()), 60);
  if (const int64_t width = std::min(room - text_room - 3, kWidestBar); width > 0) {
    const int64_t filled = width * progress.step / progress.steps;
    text = "[" + std::string(filled, '#') + std::string(width - filled, '.') + "] " + text;
  }
  print(kEraseLine + text.substr(0, room));
  bar_is_shown_ = true;
}

}  // namespace lisse::train
