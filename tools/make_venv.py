"""Makes a virtual environment that imports the Lisse that `make` builds.

Usage: python make_venv.py FOLDER EXTRA, where EXTRA names optional dependencies in pyproject.toml.
"""

import importlib.util
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main(name: str, extra: str) -> None:
    if importlib.util.find_spec("tomllib") is None:
        sys.exit(f"Lisse needs Python 3.11 or later, not {sys.version.split()[0]}. Name one: make PYTHON=python3.12")
    if importlib.util.find_spec("ensurepip") is None:
        sys.exit("Lisse needs Python's venv module. On Debian or Ubuntu: sudo apt-get install python3-venv")
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"][extra]

    folder = ROOT / name
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, symlinks=True, with_pip=True)
    print(f"Installing into {name}:", ", ".join(requirements), flush=True)
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]
    if subprocess.run([*pip, *requirements]).returncode != 0:
        sys.exit("pip could not install the dependencies.")
    for site_packages in folder.glob("lib/python*/site-packages"):
        (site_packages / "lisse-build.pth").write_text("../../../../build/python\n")
    command = folder / "bin" / "lisse"
    command.write_text('#!/bin/sh\nexec "$(dirname "$(readlink -f "$0")")/python" -P -m lisse "$@"\n')
    command.chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])
