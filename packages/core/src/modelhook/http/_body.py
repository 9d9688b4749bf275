"""A request's body. Attachments are encoded piece by piece as they are sent, and never copied whole."""

import base64
import os
from collections.abc import AsyncIterator
from typing import Any

from pydantic_core import to_json

from .._base.errors import InputError

# A multiple of 3, so that no piece but the last is padded. Larger pieces make malloc map fresh pages.
_PIECE_BYTES = 3 << 14
_MARK = os.urandom(16).hex()


class Base64:
    """In a request's body, stands for the base64 text of `data`."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data


class Body:
    def __init__(self, value: Any) -> None:
        self.attachments: list[bytes] = []
        try:
            self.text = to_json(value, inf_nan_mode="strings", fallback=self._mark)
        except ValueError as error:
            raise InputError(f"The request cannot be written as JSON: {error}") from None
        self.size = len(self.text) + sum((len(each) + 2) // 3 * 4 - len(_MARK) for each in self.attachments)

    def _mark(self, value: object) -> str:
        if not isinstance(value, Base64):
            raise ValueError(f"{type(value).__name__} is not JSON data")
        self.attachments.append(value.data)
        return _MARK

    async def pieces(self) -> AsyncIterator[bytes]:
        for text, data in zip(self.text.split(_MARK.encode()), [*self.attachments, b""], strict=True):
            yield text
            for start in range(0, len(data), _PIECE_BYTES):
                yield base64.b64encode(memoryview(data)[start : start + _PIECE_BYTES])
