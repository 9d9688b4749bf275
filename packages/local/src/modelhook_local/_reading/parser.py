"""A program that turns HTML and PDF into text. It runs apart, so that a hostile document harms only it.

A request is a JSON line and then the document. The answer is a JSON line.
"""

import faulthandler
import io
import json
import sys
from contextlib import suppress
from typing import Any

_MAX_MEMORY = 2 * 1024**3
_STAMP_CHARACTERS = 100  # a scanner adds its name, or a page number, as text
_SCAN_PIXELS = 400_000  # a page at 72 dots an inch has more
_MOST_RUNS = 50
_UNSEEN = {"script", "style", "template", "svg", "rt"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "ins"),
    *("kbd", "mark", "q", "rt", "ruby", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "tt"),
    *("u", "var", "wbr"),
}


class _VisibleText:
    """An lxml parser target. Unlike a tree, it loses nothing to deep nesting."""

    def __init__(self) -> None:
        self.title = ""
        self._pieces: list[str] = []
        self._unseen = 0
        self._in_title = False

    def start(self, tag: str, attributes: object) -> None:
        self._edge(tag, 1)

    def end(self, tag: str) -> None:
        self._edge(tag, -1)

    def _edge(self, tag: str, step: int) -> None:
        self._unseen += step * (tag in _UNSEEN)
        self._in_title = tag == "title" and step > 0
        if tag not in _INLINE:
            self._pieces.append(" " if tag in ("td", "th") else "\n")

    def data(self, text: str) -> None:
        if not self._unseen:
            self.title += text if self._in_title else ""
            self._pieces.append(text)

    def close(self) -> str:
        return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(self._pieces).split("\n"))))


def _html(data: bytes, main_only: bool) -> dict[str, Any]:
    from lxml import etree  # type: ignore[import-untyped]

    target = _VisibleText()
    text = etree.fromstring(data or b" ", etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True))
    if main_only:
        import trafilatura

        text = trafilatura.extract(data.decode(), favor_recall=True, output_format="markdown") or text
    return {"title": " ".join(target.title.split())[:300], "pages": [text]}


def _pdf(data: bytes, limit: int) -> dict[str, Any]:
    import pypdf

    pages: list[str] = []
    unread: list[int] = []
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            pages.append(page.extract_text())
            length = len(pages[-1].strip())
            if not length or (length < _STAMP_CHARACTERS and _pixels(page) > _SCAN_PIXELS):
                unread.append(len(pages))
            if (limit := limit - len(pages[-1])) < 0:
                break
    except pypdf.errors.FileNotDecryptedError:
        return {"problem": "It needs a password."}
    if not any(map(str.strip, pages)):
        return {"problem": "It has no text. If it is a scan, run OCR on it."}
    flaw = (
        f"No text, or only a line beside a picture, is on {_listed(unread)}. If it is a scan, run OCR on it."
    )
    return {"title": "", "pages": pages, "flaw": flaw if unread else ""}


def _pixels(page: Any, depth: int = 3) -> int:
    """The size of the pictures on a page, or in a form that is drawn on one. None of them is decoded."""
    total = 0
    with suppress(LookupError, TypeError, AttributeError):
        for each in (reference.get_object() for reference in page["/Resources"]["/XObject"].values()):
            if each.get("/Subtype") == "/Image":
                total += each["/Width"] * each["/Height"]
            elif depth:
                total += _pixels(each, depth - 1)
    return total


def _listed(pages: list[int]) -> str:
    """As in "pages 2-6, 9"."""
    every = set(pages)
    firsts, lasts = ([page for page in pages if page + step not in every] for step in (-1, 1))
    runs = [
        f"{first}-{last}" if first < last else str(first) for first, last in zip(firsts, lasts, strict=True)
    ]
    more = f" and others, {len(pages)} in all" if len(runs) > _MOST_RUNS else ""
    return f"page{'s' * (len(pages) > 1)} {', '.join(runs[:_MOST_RUNS])}{more}"


def main() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # macOS refuses
            resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    for line in sys.stdin.buffer:
        kind, size, limit, seconds = json.loads(line)
        data = sys.stdin.buffer.read(size)
        faulthandler.dump_traceback_later(seconds, exit=True)  # works even while C code holds the GIL
        try:
            answer = _pdf(data, limit) if kind == "pdf" else _html(data, kind == "article")
        except Exception as error:
            answer = {"problem": f"It could not be parsed: {error!r:.200}."}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
