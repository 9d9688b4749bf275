"""What the checks send."""

import io
import struct
import wave
import zlib
from typing import Any

from .._content.parts import Media
from .._tools.kinds import Tool

NESTED_ANSWER = '{"city": {"name": "Paris"}}'
TEXTS = ["The cat sat on the mat.", "Interest rates rose in March."]


def weather_tool() -> Tool:
    city = {"type": "string", "description": "The name of the city."}
    parameters = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    return Tool("get_weather", "Get the current weather in a city.", parameters)


def nested_schema() -> dict[str, Any]:
    def holding(name: str, schema: dict[str, Any]) -> dict[str, Any]:
        closed = {"required": [name], "additionalProperties": False}
        return {"type": "object", "properties": {name: schema}, **closed}

    city = holding("name", {"type": "string", "enum": ["Paris", "Rome"]})
    return {**holding("city", {"$ref": "#/$defs/City"}), "$defs": {"City": city}}


def media() -> list[Media]:
    return [Media("image/png", _red_square()), Media("audio/wav", _silence()), Media("text/plain", b"Red.")]


def _red_square(side: int = 64) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\xff\0\0" * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def _silence() -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(32000))
    return file.getvalue()
