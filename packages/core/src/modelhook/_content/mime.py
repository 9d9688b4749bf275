"""The media type of an attachment."""

import mimetypes
import re
from pathlib import PurePath

from .._base.errors import InputError

_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
# The first bytes show only the container, and the name says what it holds.
_BY_CONTAINER = {
    "video/mp4": {".m4a": "audio/mp4", ".m4b": "audio/mp4", ".mov": "video/quicktime", ".3gp": "video/3gpp"},
    "video/3gpp": {".m4a": "audio/mp4", ".3ga": "audio/3gpp"},
    "video/webm": {".weba": "audio/webm"},
    "video/x-matroska": {".mka": "audio/x-matroska"},
    "audio/ogg": {".ogv": "video/ogg"},
    "application/zip": {
        ".docx": _OFFICE + "wordprocessingml.document",
        ".xlsx": _OFFICE + "spreadsheetml.sheet",
        ".pptx": _OFFICE + "presentationml.presentation",
        ".odt": _OPEN_DOCUMENT + "text",
        ".ods": _OPEN_DOCUMENT + "spreadsheet",
        ".odp": _OPEN_DOCUMENT + "presentation",
        ".epub": "application/epub+zip",
    },
}
_PLAIN = (
    *(".log", ".ini", ".cfg", ".conf", ".toml", ".yaml", ".yml", ".jsonl", ".ipynb"),
    *(".ts", ".tsx", ".jsx", ".vue", ".rs", ".go", ".rb", ".php", ".kt", ".swift", ".cs", ".lua"),
)
# Types that Python's table lacks on some systems, or gives to another format.
_BY_SUFFIX = {
    ".md": "text/markdown",
    ".csv": "text/csv",
    ".webp": "image/webp",
    **dict.fromkeys(_PLAIN, "text/plain"),
    **{suffix: name for held in _BY_CONTAINER.values() for suffix, name in held.items()},
}
_STANDARD_NAMES = {"audio/x-wav": "audio/wav", "audio/x-flac": "audio/flac", "audio/x-aiff": "audio/aiff"}
TEXT_TYPE = re.compile(
    r"text/|message/rfc822|application/(.+\+|x-)?(json|ndjson|xml|yaml|toml|sql|javascript|sh|tex)(;|$)", re.I
)


def guess_mime_type(name: str | None, data: bytes | None = None) -> str:
    """Content outranks the name, except that a text file may start like any binary format."""
    suffix = PurePath(name or "").suffix.lower()
    found = _BY_SUFFIX.get(suffix) or mimetypes.guess_type(f"file{suffix}")[0] or ""
    if data is not None and not found.startswith("text/"):
        import filetype  # type: ignore[import-untyped]

        seen = filetype.guess_mime(data)
        found = _BY_CONTAINER.get(seen, {}).get(suffix, seen) or found
        if not found:
            raise InputError(f"Cannot tell the media type of {name or 'these bytes'}. Pass mime_type.")
    return _STANDARD_NAMES.get(found, found)
