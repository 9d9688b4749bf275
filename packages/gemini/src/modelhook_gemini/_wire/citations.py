"""Grounding metadata as citations whose spans index the answer. No I/O."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from modelhook import Citation

from .._builtins import given
from .encode import Wire

CHECKSUM_KEY = "modelhook_checksum"


def merged_grounding(pieces: Iterable[Wire]) -> Wire:
    """The metadata of a stream as one. Its lists either grow from chunk to chunk or are repeated."""
    merged: Wire = {}
    for piece in pieces:
        for key, value in piece.items():
            earlier = merged.get(key)
            if isinstance(earlier, list) and value[: len(earlier)] != earlier:
                earlier += value
            elif value:
                merged[key] = list(value) if isinstance(value, list) else value
    return merged


def citations(
    grounding: Wire,
    texts: Sequence[str],
    *,
    before: str = "",
    recited: Sequence[Wire] = (),
    fetched: Collection[str] = (),
) -> list[Citation]:
    """One citation for each source of each supported span, then the sources that support none.

    `texts` has the answer text of each wire part, `before` what earlier requests of the turn gave, `recited`
    the entries of `citationMetadata`, and `fetched` the URLs that URL context read.
    """
    sources = [_source(chunk, fetched) for chunk in grounding.get("groundingChunks", ())]
    claims = [
        (source, support.get("segment", {}))
        for support in grounding.get("groundingSupports", ())
        for index in support.get("groundingChunkIndices", ())
        if 0 <= index < len(sources) and (source := sources[index])
    ]
    for each in recited:
        if each.get("uri") or each.get("title"):
            terms = given(license=each.get("license") or None, published=each.get("publicationDate"))
            claims.append((Citation("web", each.get("title"), each.get("uri"), metadata=terms or None), each))
    if not claims:
        return list(dict.fromkeys(filter(None, sources)))
    encoded = [text.encode() for text in (before, *texts)]
    answer, starts = b"".join(encoded), list(accumulate(map(len, encoded)))
    spans = [_locate(segment, answer, starts) for _, segment in claims]
    index = _character_indices(answer, {offset for span in spans if span for offset in span})
    cited = [
        replace(source, start=index[span[0]], end=index[span[1]])
        for (source, _), span in zip(claims, spans, strict=True)
        if span
    ]
    placed = {source for (source, _), span in zip(claims, spans, strict=True) if span}
    rest = [each for each in (*sources, *(source for source, _ in claims)) if each and each not in placed]
    return list(dict.fromkeys(cited + rest))


def _source(chunk: Wire, fetched: Collection[str]) -> Citation | None:
    if place := chunk.get("maps"):
        extras = {key: place[key] for key in place.keys() - {"title", "uri", "text", "placeId"}}
        return Citation(
            "place",
            place.get("title"),
            place.get("uri"),
            excerpt=place.get("text"),
            id=place.get("placeId"),
            metadata=extras or None,
        )
    if file := chunk.get("retrievedContext"):
        return Citation(
            "file",
            file.get("title"),
            file.get("uri"),
            excerpt=file.get("text"),
            page=file.get("pageNumber"),
            id=file.get("documentName") or file.get("mediaId") or file.get("fileSearchStore"),
            metadata=read_metadata(file.get("customMetadata", ())) or None,
        )
    if image := chunk.get("image"):
        extras = given(image_url=image.get("imageUri"))
        return Citation("web", image.get("title"), image.get("sourceUri"), metadata=extras or None)
    page = chunk.get("web") or next((each for each in chunk.values() if isinstance(each, dict)), {})
    if page.get("uri") or page.get("title"):
        is_fetched = page.get("uri", "").rstrip("/") in {url.rstrip("/") for url in fetched}
        return Citation("url" if is_fetched else "web", page.get("title"), page.get("uri"))
    return None


def read_metadata(entries: Iterable[Wire]) -> dict[str, Any]:
    """The user's entries of a document's `customMetadata`."""
    return {
        each.get("key", ""): each["stringListValue"].get("values", [])
        if "stringListValue" in each
        else each.get("stringValue", each.get("numericValue"))
        for each in entries
        if each.get("key") != CHECKSUM_KEY
    }


def _locate(segment: Wire, answer: bytes, part_starts: list[int]) -> tuple[int, int] | None:
    """A segment's bytes in the answer. Its offsets can be off, so its quoted text decides."""
    start, end, part = segment.get("startIndex", 0), segment.get("endIndex", 0), segment.get("partIndex", 0)
    base = part_starts[part if 0 < part < len(part_starts) else 0]
    quote = segment.get("text", "").encode()
    if not quote:
        start, end = _boundary(answer, base + start), _boundary(answer, base + end)
        return (start, end) if 0 <= start < end <= len(answer) else None
    start = max(start, 0)
    for at in (base + start, part_starts[0] + start, start):
        if answer.startswith(quote, at):
            return at, at + len(quote)
    hint = base + start
    found = [at for at in (answer.find(quote, hint), answer.rfind(quote, 0, hint + len(quote))) if at >= 0]
    nearest = min(found, key=lambda at: abs(at - hint), default=None)
    return None if nearest is None else (nearest, nearest + len(quote))


def _boundary(answer: bytes, offset: int) -> int:
    """The start of the character that holds this byte."""
    while 0 < offset < len(answer) and answer[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def _character_indices(answer: bytes, offsets: set[int]) -> dict[int, int]:
    ordered = sorted({0, *offsets})
    lengths = (len(answer[start:end].decode()) for start, end in pairwise(ordered))
    return dict(zip(ordered, accumulate(lengths, initial=0), strict=True))
