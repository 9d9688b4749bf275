import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import pytest
from pydantic import BaseModel

import modelhook
from modelhook import InputError, Media, ToolCall
from modelhook_mock import scripted

BAD, SPELT = "caf\udce9", "caf\\udce9"
MP4 = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(300)
WEBM = b"\x1a\x45\xdf\xa3\x9f\x42\x82\x84webm" + bytes(300)


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("padding", bytes(20_000))
        file.writestr("word/document.xml", "<a/>")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("memo.M4A", MP4, "audio/mp4"),
        ("clip.mp4", MP4, "video/mp4"),
        ("wrong.docx", MP4, "video/mp4"),
        ("memo.weba", WEBM, "audio/webm"),
        ("clip.webm", WEBM, "video/webm"),
        ("a.docx", archive(), "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
        ("wrong.m4a", archive(), "application/zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_name_wins_only_where_it_agrees_with_the_container(name, data, expected):
    assert Media.from_bytes(data, name=name).mime_type == expected


@pytest.mark.parametrize("name", ["a.txt", "a.json", "a.yaml", "a.log", "a.cfg", "a.jsx", "a.rb", "a.ipynb"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_reads_the_same_however_it_was_saved(name, encoding):
    media = Media.from_bytes("Café".encode(encoding), name=name)
    assert media.is_text
    assert media.read_text() == "Café"


def test_text_in_another_encoding_needs_its_charset():
    assert Media("text/plain; charset=cp1252", b"Caf\xe9").read_text() == "Café"
    with pytest.raises(InputError, match=r"a\.txt cannot be read as text.*0xe9"):
        Media.from_bytes(b"Caf\xe9", name="a.txt").read_text()
    assert not Media.from_bytes(archive(), name="a.docx").is_text
    assert not Media.from_url("https://example.com/a.txt").is_text


@dataclass
class Entry:
    value: object


class Listing(BaseModel):
    sizes: dict[str, Path]


@pytest.mark.parametrize(
    ("returned", "sent"),
    [
        (BAD, SPELT),
        (["é", BAD, float("inf")], ["é", SPELT, "Infinity"]),
        ({BAD: {BAD}, 1: None}, {SPELT: [SPELT], "1": None}),
        ({BAD: Path(BAD)}, {SPELT: SPELT}),
        (map(Path, ["a", BAD, "b"]), ["a", SPELT, "b"]),
        (({name: 1} for name in [BAD, "b"]), [{SPELT: 1}, {"b": 1}]),
        (Entry(MappingProxyType({BAD: 1})), {"value": {SPELT: 1}}),
        (Listing(sizes={"a": Path(BAD)}), {"sizes": {"a": SPELT}}),
        (modelhook.ToolError(BAD), SPELT),
        (Media("image/png", b"x", name=BAD), f"[attachment 1: {SPELT}]"),
    ],
    ids=range(10),
)
def test_a_lone_surrogate_from_a_tool_is_spelt_out(returned, sent):
    def ls():
        if isinstance(returned, Exception):
            raise returned
        return returned

    reply = modelhook.generate(scripted(ToolCall("ls"), "Done"), "List", tools=[ls])
    assert reply.messages[2].tool_results[0].content == sent


def test_media_inside_an_object_is_not_sent_as_text():
    with pytest.raises(InputError, match="ToolOutput"):
        ToolCall("look").result(Entry(Media("image/png", b"\xff")))
