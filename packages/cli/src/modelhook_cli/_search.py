"""`modelhook embed` and `modelhook rerank`."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click
from pydantic_core import to_json

import modelhook
from modelhook import InputError, Model

from ._call.arguments import Pairs, config_of, find_model, start
from ._call.attachments import attachments, piped_text
from ._call.record import usage_line
from ._terminal.text import as_json, note, one_line
from .settings import Settings


def _config(stored: Settings, model: Model, kind: Any, options: Pairs) -> dict[str, Any] | None:
    """A model that also generates has stored options that do not apply here."""
    if kind is None:
        return None
    others = model.config_type.model_fields.keys() - kind.config_type.model_fields.keys()
    own = {name: value for name, value in stored.options_for(model).items() if name not in others}
    return own | config_of(kind.config_type, options)


def embed(
    model: str | None,
    texts: Sequence[str],
    attach: Sequence[str],
    lines: bool,
    options: Pairs,
    timeout: float | None,
    use: Sequence[str],
    usage: bool,
) -> None:
    stored = start(use)
    found = find_model(stored, model or os.environ.get("MODELHOOK_EMBED_MODEL") or stored.embed_model)
    if not texts and not attach:
        if not (piped := piped_text()):
            raise InputError("There is nothing to embed. Give texts, or pipe some in.")
        texts = piped.replace("\r\n", "\n").split("\n") if lines else [piped]
        if "" in texts:
            raise InputError(f"Line {texts.index('') + 1} is empty, so it has no vector. Remove it.")
    inputs: list[Any] = [*texts, *(media for each in attach for media in attachments(each))]
    config = _config(stored, found, found.embedder, options)
    vectors = modelhook.embed(found, inputs, config=config, timeout=timeout)
    for vector in vectors:
        click.echo(to_json(vector).decode())
    if usage:
        note(usage_line(vectors.spent), dim=True)


def rerank(
    model: str | None,
    query: str,
    documents: Sequence[str],
    top: int | None,
    options: Pairs,
    timeout: float | None,
    use: Sequence[str],
    usage: bool,
    json: bool,
) -> None:
    stored = start(use)
    found = find_model(stored, model or os.environ.get("MODELHOOK_RERANK_MODEL") or stored.rerank_model)
    given = documents or piped_text().replace("\r\n", "\n").split("\n")
    places = [index for index, each in enumerate(given) if each.strip()]
    if not places:
        raise InputError("There is nothing to rank. Give documents, or pipe in one a line.")
    config = _config(stored, found, found.reranker, options)
    ranked = modelhook.rerank(
        found, query, [given[each] for each in places], top_n=top, config=config, timeout=timeout
    )
    if json:
        click.echo(as_json([asdict(each) | {"index": places[each.index]} for each in ranked], indent=2))
    else:
        click.echo("\n".join(f"{each.score:.4f}\t{one_line(each.document)}" for each in ranked))
    if usage:
        note(usage_line(ranked.spent), dim=True)
