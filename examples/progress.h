// A progress bar for the examples. It shows only on a terminal, so logs hold plain lines.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string>

// Call after each step. The bar is erased after the last.
inline void show_progress(int epoch, int64_t done, int64_t total) {
  constexpr int64_t kWidth = 40;
  const int64_t filled = kWidth * done / total;
  if (filled == kWidth * (done - 1) / total || isatty(STDERR_FILENO) == 0) return;
  const std::string bar = std::string(filled, '#') + std::string(kWidth - filled, '.');
  std::fputs("\r\033[K", stderr);
  if (done < total)
    std::fprintf(stderr, "epoch %2d [%s] %d%%", epoch, bar.c_str(), static_cast<int>(100 * done / total));
}
