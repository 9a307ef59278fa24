"""Runs clang-tidy on the built sources, or on those named: tidy.py [FILE...].

It checks them as the build compiles them, in units of neighbours. A unit is skipped if it has passed before with the
same contents, headers, flags and checks. Run it after `make`, because the build records which files each unit reads.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lisse-tidy"
# The flags are g++'s, and warnings are g++'s business. Most templates in the system's headers need never be parsed.
TIDY = ["clang-tidy-19", "--quiet", "-p", str(BUILD), "--extra-arg=-w", "--extra-arg=-fdelayed-template-parsing"]
DAYS_KEPT = 30


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def resolved(name: str) -> Path:
    return (BUILD / name).resolve()


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source() -> dict[Path, list[Path]]:
    """Every file that the compiler read for each source. Ninja lists the source first."""
    inputs = {}
    for record in output_of("ninja", "-t", "deps").split("\n\n"):
        if files := [resolved(line.strip()) for line in record.splitlines()[1:]]:
            inputs[files[0]] = files
    return inputs


def key_of(command: str, inputs: list[Path], version: str) -> str:
    """Names all that a result depends on, but not where the project lies, so that clones share their passes."""
    lines = [version, *TIDY, command, *(f"{path} {digest(path)}" for path in [ROOT / ".clang-tidy", *inputs])]
    return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def passes(unit: Path, key: str) -> bool:
    start = time.monotonic()
    result = subprocess.run([*TIDY, str(unit)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"{unit.relative_to(ROOT)}: {time.monotonic() - start:.1f} s", flush=True)
    if result.returncode == 0:
        (PASSES / key).touch()
    else:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    commands = {
        source: entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
        if (source := resolved(entry["file"])).is_relative_to(ROOT) and not source.is_relative_to(ROOT / ".venv")
    }
    inputs, version = inputs_by_source(), output_of(TIDY[0], "--version").splitlines()[0]
    if unbuilt := [str(unit) for unit in commands if unit not in inputs]:
        sys.exit(f"Run make first. It has not compiled {', '.join(unbuilt)}")
    named = {Path(name).resolve() for name in sys.argv[1:]}
    units = [unit for unit in commands if not named or not named.isdisjoint(inputs[unit])]
    if not units:
        sys.exit(f"The build reads none of {', '.join(sys.argv[1:])}")

    PASSES.mkdir(parents=True, exist_ok=True)
    for record in PASSES.iterdir():
        if record.stat().st_mtime < time.time() - DAYS_KEPT * 24 * 3600:
            record.unlink(missing_ok=True)
    keys = {unit: key_of(commands[unit], inputs[unit], version) for unit in units}
    changed = {unit: key for unit, key in keys.items() if not (PASSES / key).exists()}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, changed, changed.values())).count(False)
    print(f"clang-tidy: {len(changed)} checked, {failures} with findings, {len(keys) - len(changed)} unchanged")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
