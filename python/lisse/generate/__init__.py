"""Continuing texts with a causal language model."""

from lisse import _tracebacks
from lisse._text.tokenizer import Tokenizer
from lisse.generate._engine import Engine, Event, load_trained
from lisse.generate._text_model import TextModel

__all__ = ["Engine", "Event", "TextModel", "Tokenizer", "load_trained"]

_tracebacks.wrap_public_functions(__name__)
