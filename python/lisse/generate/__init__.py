"""Continuing texts with a causal language model."""

from lisse.generate._engine import Engine, Event, load_trained

__all__ = ["Engine", "Event", "load_trained"]
