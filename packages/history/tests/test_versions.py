"""What each version of the schema stored still opens."""

import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

import modelhook
from modelhook_history import History, HistoryError
from modelhook_mock import scripted

DATA = Path(__file__).parent / "data"


def run_sql(where, sql):
    if "://" in where:
        import psycopg

        with psycopg.connect(where) as connection:
            connection.execute(sql)
    else:
        with closing(sqlite3.connect(where)) as connection:
            connection.executescript(sql)


@pytest.fixture
def version_1(where):
    if "://" in where:
        run_sql(where, (DATA / "version-1.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(DATA / "version-1.db", where)


def test_version_1_opens_and_takes_more(version_1, recording):
    [line] = recording.search("TROMSØ", metadata={"user": 7})
    call = recording.show(line.id)
    assert (call.answer, call.cost, call.steps[0].options) == ("Wet.", Decimal("0.0004"), {"seed": 1})
    assert (call.given[0].media[0].data, call.steps[1].result.content) == (b"pixels", "drizzle")
    assert (recording.usage()[0].requests, recording.shared.get("key")) == (3, "text")

    @modelhook.tool(confirm=True)
    def pay(amount: int):
        return f"paid {amount}"

    reply = recording.chat("order", scripted("Done."), tools=[pay]).send()
    assert reply.messages[0].media[0].data == b"invoice"
    assert reply.messages[2].tool_results[0].content == "paid 4"
    assert [each.status for each in recording.list()] == ["ok", "paused", "ok"]


def test_a_newer_version_is_refused(version_1, history, where):
    run_sql(where, "UPDATE modelhook_schema SET version = 2")
    with pytest.raises(HistoryError, match=r"schema version 2.*Upgrade"):
        history.list()


def test_the_schema_changes_only_with_its_version(tmp_path):
    def schema(path):
        with closing(sqlite3.connect(path)) as connection:
            columns = "SELECT t.name, c.* FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
            return set(connection.execute(columns))

    with History(tmp_path / "new.db") as history:
        history.shared.put("make", "the file", 1)
    assert schema(tmp_path / "new.db") == schema(shutil.copy(DATA / "version-1.db", tmp_path))
