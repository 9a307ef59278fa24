"""Pretrained models, in the folders that Hugging Face's transformers reads and writes.

GPT-2, Llama, Qwen2, BERT, DistilBERT, ViT and ResNet, each with its common heads.
"""

from lisse import _tracebacks
from lisse.models import parts
from lisse.models._config import Config
from lisse.models._model import Model, from_config, from_pretrained, quantize, save_pretrained

__all__ = ["Config", "Model", "from_config", "from_pretrained", "parts", "quantize", "save_pretrained"]

_tracebacks.wrap_public_functions(__name__)
