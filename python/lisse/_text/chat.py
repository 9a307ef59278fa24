"""Chat templates. They come with a model, so they run in Jinja's sandbox."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from lisse import errors
from lisse._extras import require

Message = Mapping[str, Any]


def _refuse(reason: str) -> NoReturn:
    raise errors.ValueError(f"the model's chat template refuses these messages: {reason}")


def _to_json(value: object, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        environment = require("jinja2.sandbox", "text").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            special_tokens, raise_exception=_refuse, strftime_now=lambda form: datetime.datetime.now().strftime(form)
        )
        # A generation block only marks what to train on.
        source = re.sub(r"({%[-+]?\s*(?:end)?)generation\b", r"\1with", source)
        try:
            self._template = environment.from_string(source)
        except (require("jinja2", "text").TemplateError, RecursionError) as error:
            raise errors.FileError(f"the model's chat template is not valid: {error}") from None

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the assistant's answer begins."""
        try:
            text: str = self._template.render(messages=messages, add_generation_prompt=True, tools=None)
        except errors.Error:
            raise
        except Exception as error:  # a template can fail in any way that an expression can
            raise errors.ValueError(f"the model's chat template failed: {type(error).__name__}: {error}") from None
        return text
