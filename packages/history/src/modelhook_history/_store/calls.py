"""Reads recorded calls."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, get_args

from peewee import SQL, fn

from modelhook import Adjustment, InputError, Usage
from modelhook.plugins import did_you_mean

from .._records import STEP_TYPES, CallRecord, CallSummary, DayUsage, Filters, Status
from . import words
from .connections import Database, Row, Session
from .pieces import Unpacker
from .recording import storable
from .tables import COUNTS, Calls, Search, Spending

_MOST_WORDS = 200


def check_limit(limit: int) -> None:
    if type(limit) is not int or not 0 < limit < 2**63:
        raise InputError(f"limit is a whole number from 1, not {limit!r}.")


def matching(database: Database, filters: Filters, *columns: Any) -> tuple[Any, Any]:
    """The query for the calls that match, and the column of their numbers, which is quickest to sort by."""
    known = Filters.__optional_keys__
    for name in filters.keys() - known:
        raise InputError(f"There is no filter {name!r}.{did_you_mean(name, known)}")
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    for name in given.keys() & {"text", "model", "name", "status"}:
        if not isinstance(given[name], str):
            raise InputError(f"{name}= takes a str, not {type(given[name]).__name__}.")
    if not isinstance(given.get("metadata", {}), Mapping):
        raise InputError(f"metadata= takes a dict, not {type(given['metadata']).__name__}.")
    if given.get("status", "ok") not in (statuses := get_args(Status)):
        raise InputError(f"A status is one of {', '.join(statuses)}, not {given['status']!r}.")

    query: Any = Calls.select(*columns)
    number: Any = Calls.number
    if wanted := words.wanted(given.get("text", ""), given.get("metadata", {})):
        if len(wanted) > _MOST_WORDS:
            raise InputError(f"A search takes at most {_MOST_WORDS} words.")
        number = Search.rowid
        query = (
            Search.select(*columns).join(Calls, on=Calls.number == number).where(database.matching(wanted))
        )
    if "text" in given and not words.wanted(given["text"], {}):
        query = query.where(SQL("1 = 0"))
    for name in given.keys() & {"model", "name", "status"}:
        query = query.where(getattr(Calls, name) == storable(given[name]))
    if "since" in given:
        query = query.where(Calls.started_at >= _moment("since", given["since"], time.min))
    if "until" in given:
        query = query.where(Calls.started_at <= _moment("until", given["until"], time.max))
    return query, number


def _moment(name: str, given: date, of_day: time) -> float:
    if not isinstance(given, date):
        raise InputError(f"{name}= takes a date or a datetime, not {type(given).__name__}.")
    try:
        return (given if isinstance(given, datetime) else datetime.combine(given, of_day)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{name}={given} is out of range.") from None


def find(session: Session, id: str) -> Row:
    """The call whose id starts so."""
    found = []
    if isinstance(id, str) and re.fullmatch("[0-9a-f]{1,32}", id):
        found = session.rows(
            Calls.select().where(Calls.id.between(id.ljust(32, "0"), id.ljust(32, "f"))).limit(2)
        )
    if len(found) != 1:
        raise InputError(
            f"Several calls have ids that start with {id}." if found else f"There is no call {id!r}."
        )
    return found[0]


def listing(database: Database, limit: int, before: str | None, filters: Filters) -> list[CallSummary]:
    check_limit(limit)
    query, number = matching(database, filters, Calls)
    with database.transaction("read") as session:
        if before is not None:
            query = query.where(number < find(session, before)["number"])
        return [_made(CallSummary, row) for row in session.rows(query.order_by(number.desc()).limit(limit))]


def show(database: Database, id: str) -> CallRecord:
    with database.transaction("read") as session:
        row = find(session, id)
        unpacker = Unpacker(session, row["id"])
    record: CallRecord = _step(json.loads(unpacker.pieces[row["steps"]]), unpacker)
    return record


def _step(row: Row, unpacker: Unpacker) -> Any:
    for name in row.keys() & {"messages", "given", "sent"}:
        row[name] = unpacker.chain(row[name])
    for name in row.keys() & {"message", "call", "result"}:
        if row[name] is not None:
            [message] = unpacker.unpack(row[name])
            row[name] = message if name == "message" else message.parts[0]
    for name in row.keys() & {"tools", "output_schema"}:
        row[name] = row[name] and json.loads(unpacker.pieces[row[name]])
    row["tools"] = row.get("tools") or []
    row["adjustments"] = [Adjustment(*each) for each in row.get("adjustments", ())]
    row["steps"] = [_step(each, unpacker) for each in row.get("steps", ())]
    return _made(STEP_TYPES[row["step"]], row)


def _made(cls: Any, row: Row) -> Any:
    if "started_at" in row:
        row["started_at"] = datetime.fromtimestamp(row["started_at"]).astimezone()
    if "picodollars" in row:
        counts: Row = {name: int(row[name]) for name in COUNTS}
        row["usage"] = Usage(**counts, details=row.get("details"), estimated=bool(row["estimated"]))
        row["cost"] = None if row["picodollars"] is None else Decimal(row["picodollars"]) / 10**12
    return cls(**{each.name: row[each.name] for each in fields(cls)})


def usage(database: Database, filters: Filters) -> list[DayUsage]:
    sums = [fn.SUM(getattr(Spending, name)).alias(name) for name in (*COUNTS, "requests", "estimated")]
    unpriced = (fn.COUNT(SQL("*")) - fn.COUNT(Spending.picodollars)).alias("unpriced")
    query = Spending.select(
        Spending.day, Spending.model, *sums, fn.SUM(Spending.picodollars).alias("picodollars"), unpriced
    )
    calls, _ = matching(database, filters, Calls.number)
    if any(each is not None for each in filters.values()):
        query = query.where(Spending.call.in_(calls))
    with database.transaction("read") as session:
        rows = session.rows(query.group_by(Spending.day, Spending.model))
    for row in rows:
        row["day"] = date.fromisoformat(row["day"])
        row["picodollars"] = None if row["unpriced"] else row["picodollars"]
    return [_made(DayUsage, row) for row in sorted(rows, key=lambda row: (row["day"], row["model"]))]
