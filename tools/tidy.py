"""Runs clang-tidy on the built sources, or on those named: tidy.py [FILE...].

A file is skipped if it has passed before with the same contents, headers, flags and checks. Run it after `make`,
because the build records which headers each file reads.

Most of the time goes on the system's headers, so neighbours are checked together, as one translation unit. That can
only pass them: a file fails on its own.
"""

import functools
import hashlib
import json
import os
import re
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
MOST_TOGETHER = 12
# What a line declares, if it isn't indented.
DECLARED = re.compile(
    r"^(?!namespace|TEST|template|INSTANTIATE)[A-Za-z\[].*?([\w:]+)(?:\(| =| ?\{| final| : )", re.MULTILINE
)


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
    settings = [file for folder in inputs[0].parents if (file := folder / ".clang-tidy").exists()]
    lines = [version, *TIDY, command, *(f"{path} {digest(path)}" for path in [*settings, *inputs])]
    return hashlib.sha256("\n".join(lines).replace(str(ROOT), "").encode()).hexdigest()


def in_batches(commands: dict[Path, str]) -> list[list[Path]]:
    """Puts together sources that have the same folder and macros, and seem to declare no name twice."""
    batches: list[tuple[object, set[str], list[Path]]] = []
    for source, command in commands.items():
        kind = source.parent, re.findall(r" -D\S+", command)
        names = set(DECLARED.findall(source.read_text(encoding="utf-8")))
        for batch_kind, declared, members in batches:
            if batch_kind == kind and declared.isdisjoint(names) and len(members) < MOST_TOGETHER:
                declared.update(names)
                members.append(source)
                break
        else:
            batches.append((kind, names, [source]))
    return sorted((members for _, _, members in batches), key=len, reverse=True)


def count_failures(sources: list[Path], keys: dict[Path, str]) -> int:
    start = time.monotonic()
    command = [*TIDY, *(f"--extra-arg=-include{source}" for source in sources[:-1]), str(sources[-1])]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    names = " ".join(source.name for source in sources)
    print(f"{sources[0].parent.relative_to(ROOT)}/ {names}: {time.monotonic() - start:.1f} s", flush=True)
    if result.returncode == 0:
        for source in sources:
            (PASSES / keys[source]).touch()
        return 0
    if len(sources) == 1:
        print(result.stdout, end="", flush=True)
        return 1
    blamed = [source for source in sources if f"{source}:" in result.stdout] or sources
    others = [source for source in sources if source not in blamed]
    return sum(count_failures(part, keys) for part in [*([source] for source in blamed), others] if part)


def main() -> None:
    commands = {
        source: entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8"))
        if (source := resolved(entry["file"])).is_relative_to(ROOT) and not source.is_relative_to(ROOT / ".venv")
    }
    sources = [Path(name).resolve() for name in sys.argv[1:]] or list(commands)
    inputs, version = inputs_by_source(), output_of(TIDY[0], "--version").splitlines()[0]
    if unbuilt := [str(source) for source in sources if source not in inputs or source not in commands]:
        sys.exit(f"Run make first. It has not compiled {', '.join(unbuilt)}")

    PASSES.mkdir(parents=True, exist_ok=True)
    for record in PASSES.iterdir():
        if record.stat().st_mtime < time.time() - DAYS_KEPT * 24 * 3600:
            record.unlink(missing_ok=True)
    keys = {source: key_of(commands[source], inputs[source], version) for source in sources}
    changed = {source: commands[source] for source, key in keys.items() if not (PASSES / key).exists()}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(functools.partial(count_failures, keys=keys), in_batches(changed)))
    print(f"clang-tidy: {len(changed)} checked, {failures} with findings, {len(keys) - len(changed)} unchanged")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
