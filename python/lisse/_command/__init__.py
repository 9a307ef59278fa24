"""The `lisse` command.

Each subcommand is a module here. Its docstring is its help, `configure(parser)` adds its arguments, and `run(flags)`
does its work and gives the exit status. It imports what is slow or optional inside `run`.
"""

import argparse
import re
import signal
import sys
from collections.abc import Sequence

import lisse
from lisse._command import compile, devices, generate, inspect, serve, train

SUBCOMMANDS = {
    "train": train,
    "generate": generate,
    "serve": serve,
    "inspect": inspect,
    "compile": compile,
    "devices": devices,
}
INTERRUPTED = 128 + signal.SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lisse", description=lisse.__doc__)
    parser.add_argument("--version", action="version", version=f"lisse {lisse.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in SUBCOMMANDS.items():
        text = module.__doc__ or ""
        module.configure(subparsers.add_parser(name, help=text.partition("\n")[0], description=text))
    flags = parser.parse_args(arguments)
    try:
        status: int = SUBCOMMANDS[flags.command].run(flags)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (lisse.errors.Error, OSError, ModuleNotFoundError) as error:
        # A command's user wrote no line of code.
        print(f"lisse {flags.command}:", re.sub(r"\n  at .*", "", str(error)), file=sys.stderr)
        return 1
    return status
