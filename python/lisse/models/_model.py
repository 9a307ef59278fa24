"""A model, and its way in and out of a folder. All that it computes is in C++."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

from lisse import _core, nn  # noqa: F401 - C++ looks the layers up where it must not wait for an import
from lisse._core import Array, models
from lisse._models.module import Module, field
from lisse.models import _hub
from lisse.models._config import Config
from lisse.typing import ArrayLike, DTypeLike


def _the_input(*given: ArrayLike | None) -> ArrayLike:
    inputs = [each for each in given if each is not None]
    if len(inputs) != 1:
        _core.fail("ValueError", f"a model takes one array of input_ids or pixel_values, but got {len(inputs)}")
    return inputs[0]


class Model(Module):
    """A model of any family, as an ordinary tree. `from_pretrained` and `from_config` make them.

    Attributes:
        base: the family's layers, as one of the classes in `lisse.models.parts`.
        head: those that turn its hidden states into the outputs of one task.
        inference: `nn.inference_mode(model, False)` turns on the config's dropout, and calls then need a `key`.
    """

    config: Config = field(static=True)
    base: Any
    head: Any
    inference: bool = True

    def __call__(
        self,
        input_ids: ArrayLike | None = None,
        attention_mask: ArrayLike | None = None,
        *,
        pixel_values: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        position_ids: ArrayLike | None = None,
        key: ArrayLike | None = None,
    ) -> Array:
        """The first output of the transformers class that the config names. The call is compiled, as if by `jit`.

        Args:
            input_ids, pixel_values: token ids of shape (..., length), or pictures of shape
                (..., channels, height, width). Either may be the first argument.
            attention_mask: 1 for a token, and 0 for padding, whose outputs are unspecified. Unless it is traced,
                padding costs no work.
            position_ids: by default 0, 1, 2... along each row, padding included.
        """
        inputs = _the_input(input_ids, pixel_values)
        return models.call(self, inputs, attention_mask, token_type_ids, position_ids, key, False)[0][1]

    def outputs(
        self,
        input_ids: ArrayLike | None = None,
        attention_mask: ArrayLike | None = None,
        *,
        pixel_values: ArrayLike | None = None,
        token_type_ids: ArrayLike | None = None,
        position_ids: ArrayLike | None = None,
        key: ArrayLike | None = None,
    ) -> dict[str, Array]:
        """All the outputs of that class, such as "end_logits" or "pooler_output", and always "last_hidden_state"."""
        inputs = _the_input(input_ids, pixel_values)
        return dict(models.call(self, inputs, attention_mask, token_type_ids, position_ids, key, True))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder that `from_pretrained` and transformers load. Any LoRA is merged into what is written."""
        models.save_pretrained(folder, self)


Model.__module__ = "lisse.models"  # which pickles record


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    dtype: DTypeLike | Literal["auto"] | None = None,
    *,
    architecture: str | None = None,
    num_labels: int | None = None,
    config: Mapping[str, Any] | None = None,
    key: ArrayLike | None = None,
    quantize: Literal["int8", "int4"] | None = None,
    revision: str | None = None,
) -> Model:
    """Reads config.json, and model.safetensors or its shards, from a folder or else from the Hugging Face Hub.

    Args:
        dtype: of the weights and the results; by default float32. "auto" keeps the checkpoint's.
        architecture: in place of the config's. It is a class of transformers such as "BertModel", or for any family
            "AutoModel", "AutoModelForCausalLM", "AutoModelForSequenceClassification" and so on.
        num_labels: in place of the config's.
        config: values that replace those of config.json.
        key: draws the parts of the head that the checkpoint lacks, or has for other than `num_labels`.
        quantize: as the function `quantize` does, but layer by layer as they are read.
        revision: a branch, tag or commit on the Hub.

    Raises:
        ValueError: for an unknown architecture, or an option of the config that isn't implemented.
        FileError: for a tensor that is missing or misshapen, or that the config leaves no place for.
    """
    chosen = {"architectures": [architecture]} if architecture else {}
    folder = _hub.resolve_model(name_or_folder, revision, changes={**(config or {}), **chosen})
    wanted = "float32" if dtype is None else None if isinstance(dtype, str) and dtype == "auto" else dtype
    changes = json.dumps(dict(config or {}))
    model: Model = models.from_pretrained(folder, wanted, architecture or "", num_labels, changes, key, quantize)
    return model


def from_config(config: Config | Mapping[str, Any], dtype: DTypeLike = "float32", *, key: ArrayLike) -> Model:
    """A model with random weights. `config` may be what config.json would hold."""
    checked = config if isinstance(config, Config) else Config(config)
    model: Model = models.from_config(checked._checked, key, dtype)
    return model


def quantize(model: Model, to: Literal["int8", "int4"]) -> Model:
    """The model with small integers for weights: those of the table of tokens, and of each Linear but a classifier."""
    quantized: Model = models.quantize(model, to)
    return quantized


def save_pretrained(folder: str | os.PathLike[str], model: Model) -> None:
    """Writes a folder that `from_pretrained` and transformers load. Any LoRA is merged into what is written."""
    models.save_pretrained(folder, model)
