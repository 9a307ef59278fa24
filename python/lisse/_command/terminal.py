"""Showing what a model wrote."""

import re
import sys

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model may give any character, and some would be commands to the terminal."""
    text = _CONTROLS.sub("\ufffd", text.replace("\r", ""))
    return text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
