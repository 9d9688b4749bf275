"""tools/accuracy.py"""

import json

import accuracy
import pytest

EXPECTED = {"name": "f", "arguments": {"city": ["New York"], "size": [{"w": [1]}, ""], "tags": [["a"], ""]}}


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"city": "new-york"}, True),
        ({"city": "New York", "size": {"w": 1.0}, "tags": ["A"]}, True),
        ({}, False),
        ({"city": "York"}, False),
        ({"city": "New York", "extra": 1}, False),
        ({"city": "New York", "size": {"w": True}}, False),
        ({"city": "New York", "tags": ["a", "a"]}, False),
    ],
)
def test_arguments_are_scored_against_the_accepted_values(arguments, right):
    assert accuracy.is_right([("f", arguments)], EXPECTED) is right
    assert not accuracy.is_right([("f", arguments)] * 2, EXPECTED)


def test_the_table_scores_each_method(server, tmp_path, monkeypatch, capsys):
    tools = [{"name": "f", "description": "F.", "parameters": {"properties": {"city": {"type": "string"}}}}]
    cases = [{"id": "a", "prompt": "Hi", "tools": tools, "expected": each} for each in (EXPECTED, None)]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    for _ in range(3):
        server.say('{"name": "f", "arguments": {"city": "New York"}}')
    monkeypatch.setattr("sys.argv", ["", "--cases", str(tmp_path / "cases.jsonl"), "--host", server.url])
    accuracy.main()
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| plain | 0 of 1 |  | 1 of 1 |",
        "| auto | 1 of 1 |  | 1 of 1 |",
        "| required | 1 of 1 |  |  |",
    ]
