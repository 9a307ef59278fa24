"""Writes the figures of `run.py --json FILE` into docs/speed.md, and draws docs/speed.svg."""

import json
import math
import re
import statistics
import sys
from pathlib import Path
from typing import Any

from markdown_text import duration, table

DOCS = Path(__file__).resolve().parent.parent / "docs"
SYSTEMS = {"lisse": "Lisse", "jax": "JAX", "torch": "PyTorch", "torch.compile": "torch.compile", "onnxruntime": "ORT"}

Row = dict[str, Any]


def figures(rows: list[Row]) -> dict[str, str]:
    def show(row: Row, system: str, field: str) -> str:
        cell = row["cells"].get(system)
        if cell is None or cell["problem"]:
            return "-"
        return f"{cell[field] / 2**20:.0f}" if field == "rss" else duration(cell[field])

    def times(row: Row) -> list[str]:
        return [f"`{row['name']}`", *(show(row, system, "time") for system in SYSTEMS), f"{row['ratio']:.2f}"]

    def costs(row: Row) -> list[str]:
        return [f"`{row['name']}`", *(show(row, s, field) for field in ("first", "rss") for s in list(SYSTEMS)[:3])]

    mean = statistics.geometric_mean(row["ratio"] for row in rows if row["name"] != "variable_length")
    names = list(SYSTEMS.values())
    return {
        "times": table(["Workload", *names, "Ratio"], list(map(times, rows)))
        + f"\n\nThe geometric mean of the ratios, without `variable_length`, is **{mean:.2f}**.\n",
        "costs": table(
            ["Workload", *(f"{name}, first call" for name in names[:3]), *(f"{name}, MiB" for name in names[:3])],
            list(map(costs, rows)),
        )
        + "\n",
    }


def chart(rows: list[Row]) -> str:
    """A bar for each ratio, on a logarithmic scale: left of 1 Lisse is faster."""
    pitch, top, one, per_halving = 22, 50, 560, 60
    height = top + pitch * len(rows) + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" font-family="sans-serif" font-size="13">',
        f'<rect width="760" height="{height}" fill="white"/>',
        '<text x="10" y="24" font-size="15">Lisse\'s time over the fastest peer\'s (shorter than 1 is faster)</text>',
    ]
    for power in range(-5, 3):
        x, colour = one + power * per_halving, "#333" if power == 0 else "#ddd"
        label = f"1/{2**-power}" if power < 0 else 2**power
        parts.append(f'<line x1="{x}" x2="{x}" y1="{top - 6}" y2="{height - 26}" stroke="{colour}"/>')
        parts.append(f'<text x="{x}" y="{height - 10}" text-anchor="middle" fill="#555">{label}</text>')
    for number, row in enumerate(sorted(rows, key=lambda row: row["ratio"])):
        y, length, wins = top + pitch * number, per_halving * math.log2(row["ratio"]), row["ratio"] <= 1
        colour = "#2a7ab0" if wins else "#c8553d"
        parts += [
            f'<text x="10" y="{y + 12}">{row["name"]}</text>',
            f'<rect x="{one + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="15" fill="{colour}"/>',
            f'<text x="{one + (6 if wins else -6)}" y="{y + 12}" text-anchor="{"start" if wins else "end"}">'
            f"{row['ratio']:.2f} of {SYSTEMS[row['best_peer']]}</text>",
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    rows = [row for row in json.loads(Path(sys.argv[1]).read_text())["rows"] if row["ratio"] is not None]
    page = (DOCS / "speed.md").read_text(encoding="utf-8")
    for name, text in figures(rows).items():
        page = re.sub(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", text, page, count=1, flags=re.DOTALL)
    (DOCS / "speed.md").write_text(page, encoding="utf-8")
    (DOCS / "speed.svg").write_text(chart(rows))


if __name__ == "__main__":
    main()
