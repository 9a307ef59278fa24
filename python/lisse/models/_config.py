"""What a model's config.json says."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from lisse._core import models


class Config:
    """An immutable, checked config. Each key of its JSON is an attribute, and so are the names below, which mean the
    same in every family. A size that a family lacks is 0.

    Args:
        values: what config.json holds.
        generation: what generation_config.json holds, if there is one.

    Raises:
        ValueError: for an unknown architecture, a value that makes no sense, or an option that isn't implemented.
    """

    architecture: str
    vocab_size: int
    hidden_size: int
    num_layers: int
    num_heads: int
    num_kv_heads: int
    head_size: int
    context_length: int
    is_causal_lm: bool
    stop_tokens: tuple[int, ...]
    _checked: models.CheckedConfig

    def __init__(self, values: Mapping[str, Any], generation: Mapping[str, Any] | None = None) -> None:
        texts = json.dumps(dict(values)), "" if generation is None else json.dumps(dict(generation))
        vars(self)["_checked"] = models.check_config(*texts)

    def to_dict(self) -> dict[str, Any]:
        """A copy of all that was read but the dtype, the keys that Lisse has no use for included."""
        values: dict[str, Any] = json.loads(self._texts[0])
        return values

    @property
    def generation(self) -> dict[str, Any] | None:
        """A copy of what generation_config.json held."""
        return json.loads(self._texts[1]) if self._texts[1] else None

    @property
    def labels(self) -> list[str]:
        """The names of a classifier's outputs."""
        return self._checked.labels()

    @property
    def id2label(self) -> dict[int, str]:
        """`labels`, as transformers has them."""
        return dict(enumerate(self.labels))

    @functools.cached_property
    def _texts(self) -> tuple[str, str]:
        return self._checked.texts()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in (facts := self._checked.facts()):
                return facts[name]
            if name in (values := self.to_dict()):
                return values[name]
        raise AttributeError(f"this config has no {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"cannot set {name} in a Config; pass from_pretrained config={{{name!r}: ...}}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._texts == other._texts

    def __hash__(self) -> int:
        return hash(self._texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Config, (self.to_dict(), self.generation)

    def __repr__(self) -> str:
        return f"Config({self.architecture})"


Config.__module__ = "lisse.models"  # which pickles record
