"""Anthropic's citations as ours. No I/O."""

from collections.abc import Iterator, Sequence

from modelhook import Citation, Message, ServerToolResult

from ._config import Json


class Citations:
    """Each text block that cites a source gives a citation whose span is that block."""

    def __init__(self, history: Sequence[Message], fetched: list[Json]) -> None:
        self._history, self._fetched = history, fetched
        self._cited: set[str] = set()

    def of(self, wire: Json, start: int, end: int) -> Citation:
        excerpt = wire.get("cited_text")
        if url := wire.get("url"):
            return Citation("web", wire.get("title"), url, start, end, excerpt)
        if source := wire.get("source"):  # a search result that the program supplied
            return Citation("url", wire.get("title"), source, start, end, excerpt)
        title, page = wire.get("document_title"), wire.get("start_page_number")
        if url := self._url_of(title, excerpt or ""):
            self._cited.add(url)
            return Citation("url", title, url, start, end, excerpt, page)
        place = {key: value for key, value in wire.items() if key.endswith(("_index", "_number"))}
        return Citation("file", title, None, start, end, excerpt, page, wire.get("file_id"), place or None)

    def rest(self) -> list[Citation]:
        """The pages that this turn read and did not cite."""
        unused = [page for page in self._fetched if page["url"] not in self._cited]
        return list(dict.fromkeys(Citation("url", page.get("title"), page["url"]) for page in unused))

    def _url_of(self, title: str | None, excerpt: str) -> str | None:
        """A fetched page is cited as a document, with no URL, so its title and text have to tell which."""
        for page in self._pages():
            if page.get("title") == title and (excerpt.strip() in page["text"] if "text" in page else title):
                return str(page["url"])
        return None

    def _pages(self) -> Iterator[Json]:
        yield from reversed(self._fetched)
        for message in reversed(self._history):
            for part in message.parts:
                if type(part) is ServerToolResult and part.name == "url_context" and not part.is_error:
                    yield from part.content["pages"]
