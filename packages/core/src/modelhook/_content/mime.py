"""The media type of an attachment."""

import mimetypes
from pathlib import PurePath

from .._base.errors import InputError

# Types that Python's table lacks before 3.13, or gives to another format.
_BY_SUFFIX = {".md": "text/markdown", ".webp": "image/webp", ".ts": "text/plain", ".rs": "text/plain"}
_STANDARD_NAMES = {"audio/x-wav": "audio/wav", "audio/x-flac": "audio/flac", "audio/x-aiff": "audio/aiff"}


def guess_mime_type(name: str | None, data: bytes | None = None) -> str:
    """Content outranks the name, except that a text file may start like any binary format."""
    suffix = PurePath(name or "").suffix.lower()
    found = _BY_SUFFIX.get(suffix) or mimetypes.guess_type(f"file{suffix}")[0] or ""
    if data is not None and not found.startswith("text/"):
        import filetype  # type: ignore[import-untyped]

        found = filetype.guess_mime(data) or found
        if not found:
            raise InputError(f"Cannot tell the media type of {name or 'these bytes'}. Pass mime_type.")
    return _STANDARD_NAMES.get(found, found)
