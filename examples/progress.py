"""A progress bar for the examples. It shows only on a terminal, so logs hold plain lines."""

import sys

WIDTH = 40


def show_progress(epoch: int, done: int, total: int) -> None:
    """Call after each step. The bar is erased after the last."""
    filled = WIDTH * done // total
    if filled == WIDTH * (done - 1) // total or not sys.stderr.isatty():
        return
    line = f"epoch {epoch:2} [{'#' * filled:.<{WIDTH}}] {100 * done // total}%" if done < total else ""
    print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
