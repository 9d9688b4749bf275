"""Bytes to text, where one bad byte costs one character."""

import codecs
import json
import re

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_LEAST_CONFIDENCE = 0.01  # below it, chardet has only ruled the likely encodings out
_FEW = 3
_UTF8_IN_WORD = re.compile(rb"[a-z](?:\xc3|\xe2\x80)[\x80-\xbf]")  # an accented letter, a quote or a dash


def decode(data: bytes, declared: str | None) -> tuple[str | None, str]:
    """The text, or None for binary data, and a sentence on what may be wrong with it."""
    encoding = json.detect_encoding(data) if data.startswith(_MARKS) else declared
    doubt = ""
    if encoding is None and _is_mostly_utf8(data):
        encoding = "utf-8"
    elif encoding is None:
        import chardet

        guess = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)
        if (encoding := guess["encoding"]) is None:
            return None, "It holds binary data, not text."
        if guess["confidence"] < _LEAST_CONFIDENCE:
            doubt = f"Its encoding is unclear, so it may be garbled. It was read as {encoding}."
    text = data.decode(encoding, "replace")
    if (lost := text.count("\ufffd")) > _FEW:
        doubt = f"{lost} of its characters could not be read as {encoding}."
    elif len(text) == len(data) and _UTF8_IN_WORD.search(data):
        doubt = f"It was read as {encoding}, but some of it is UTF-8, and that part is garbled."
    return text, doubt


def _is_mostly_utf8(data: bytes) -> bool:
    """A detector rules UTF-8 out for one bad byte, though other encodings seldom spell it by chance."""
    if data.isascii() or b"\0" in data:
        return False
    text = data.decode(errors="replace")
    return text.count("\ufffd") * 2 <= len(text) - len(text.encode("ascii", "ignore"))
