"""Trains a small GPT on the bytes of a text file.

It prints a sample, and leaves model.safetensors, loss.png and logs in DIR. The same command, run again, resumes.
Under mpirun or srun, all the processes train one model.
"""

import os
import sys
from argparse import ArgumentParser, Namespace

import lisse
from lisse import _core, errors
from lisse._command.arguments import integer, path, positive_number
from lisse._command.terminal import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", type=path, help="any file; it is read as bytes")
    parser.add_argument("--out", metavar="DIR", type=path, required=True, help="the folder of the run")
    for flag, metavar, kind, default, text in [
        ("--steps", "N", integer(1), 1000, "the number of updates"),
        ("--seed", "S", integer(0, 2**63 - 1), 0, "decides the first weights, the batches and the sample"),
        ("--checkpoint-every", "K", integer(1), 100, "the steps between checkpoints"),
        ("--layers", "N", integer(1, 1000), 2, "the number of blocks"),
        ("--width", "N", integer(1), 128, "the features of each position"),
        ("--heads", "N", integer(1), 4, "of attention; they must divide the width"),
        ("--context", "N", integer(1), 64, "the bytes that the model sees at once"),
        ("--batch-size", "N", integer(1), 16, "the pieces of text in a step"),
        ("--learning-rate", "R", positive_number, 3e-3, "at its peak"),
        ("--sample", "N", integer(0), 256, "the bytes to sample at the end"),
    ]:
        parser.add_argument(flag, metavar=metavar, type=kind, default=default, help=f"{text} (default: {default})")
    parser.add_argument(
        "--strategy",
        choices=["auto", "data", "fsdp", "tensor"],
        default="auto",
        help="how to spread the work, if there are several processes or devices (default: auto)",
    )
    parser.add_argument("--prompt", default="", help="what the sample continues (default: the start of the text)")


def run(flags: Namespace) -> int:
    if flags.width % flags.heads:
        raise errors.ValueError(f"--width {flags.width} is not a multiple of --heads {flags.heads}")
    sample = _core.train.train_byte_gpt(flags)
    if sample is None:
        raise KeyboardInterrupt
    if lisse.process_index() != 0:
        return 0
    print(f"saved {os.path.join(flags.out, 'model.safetensors')}, and the loss curve as loss.png", file=sys.stderr)
    if flags.sample:
        print(printable(sample.decode(errors="replace")))
    return 0
