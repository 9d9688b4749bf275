"""The checks of a loader."""

from typing import Any

import pytest

from .._api.load import aload_attachments, load_attachments
from .._base.errors import InputError, NotFoundError, PluginError
from ._check import PER_LOOP, Fault, check, on_two_loops, require


class LoaderConformance:
    """Subclass it as `Test...` and set `reference`. Each setting may also be a pytest fixture."""

    reference: Any
    """A "SCHEME:REF" that loads."""
    missing: Any = None
    """A "SCHEME:REF" at which there is nothing."""

    _reference: Any

    @pytest.fixture(autouse=True)
    def _find_references(self, request: pytest.FixtureRequest) -> None:
        self._reference, self._missing = (
            given if isinstance(given := getattr(self, name), str | None) else request.getfixturevalue(name)
            for name in ("reference", "missing")
        )

    @check("Give each Media its true type, such as text/plain or image/png, and encode text as UTF-8.")
    def test_attachments(self) -> None:
        for media in load_attachments(self._reference):
            require(media.url or "/" in media.mime_type, f"{media.mime_type!r} is not a media type.")
            try:
                if media.is_text:
                    media.read_text()
            except InputError as error:
                raise Fault(str(error)) from None

    @check(PER_LOOP)
    def test_event_loops(self) -> None:
        on_two_loops(lambda: aload_attachments(self._reference))

    @check("Raise modelhook.InputError, saying what was not found.", PluginError)
    def test_missing(self) -> None:
        try:
            load_attachments(self._missing or pytest.skip("Set `missing` to have a wrong reference checked."))
        except (InputError, NotFoundError):
            return
        raise Fault(f"{self._missing} gave attachments.")
