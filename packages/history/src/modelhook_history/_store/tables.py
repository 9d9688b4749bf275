"""Version 1 of the schema. A change needs a new version, a migration and a new sample in the tests."""

from typing import Any

import peewee
from peewee import (
    BigAutoField,
    BigIntegerField,
    BlobField,
    CompositeKey,
    DoubleField,
    IntegerField,
    TextField,
)

VERSION = 1
COUNTS = ("input_tokens", "output_tokens", "thinking_tokens", "cached_tokens", "cache_write_tokens")


class _Table(peewee.Model):
    class Meta:
        legacy_table_names = False

        @staticmethod
        def table_function(table: type) -> str:
            return f"modelhook_{table.__name__.lower()}"


class Schema(_Table):
    version = IntegerField(primary_key=True)


class Pieces(_Table):
    """Messages, attachments and the steps of calls. A piece's id is its hash, so each is stored once."""

    id = TextField(primary_key=True)
    data = BlobField()


class Links(_Table):
    """What needs each piece: another piece, a call or a conversation. A piece goes with its last link."""

    owner = TextField()
    piece = TextField(index=True)

    class Meta:
        primary_key = CompositeKey("owner", "piece")
        without_rowid = True


class _Spent(_Table):
    input_tokens = BigIntegerField()
    output_tokens = BigIntegerField()
    thinking_tokens = BigIntegerField()
    cached_tokens = BigIntegerField()
    cache_write_tokens = BigIntegerField()
    estimated = IntegerField()
    picodollars = BigIntegerField(null=True)


class Calls(_Spent):
    """One short row for each outermost call, so that a listing reads little."""

    number = BigAutoField()
    id = TextField(unique=True)
    started_at = DoubleField()
    seconds = DoubleField(null=True)
    kind = TextField()
    model = TextField()
    name = TextField(null=True)
    status = TextField()
    head = TextField(null=True)  # the piece of its last message
    steps = TextField()  # the piece that holds the rest
    error = TextField(null=True)
    prompt = TextField()
    answer = TextField()


class Spending(_Spent):
    day = TextField()
    model = TextField()
    call = BigIntegerField()
    requests = IntegerField()

    class Meta:
        primary_key = CompositeKey("day", "model", "call")
        without_rowid = True


class Search(_Table):
    """The words of each call, by its number. Each database makes this table with its own kind of index."""

    rowid = BigIntegerField(primary_key=True)
    words = TextField()


class Conversations(_Table):
    id = TextField(primary_key=True)
    model = TextField()
    updated_at = DoubleField(index=True)
    length = IntegerField()
    revision = TextField()  # it changes with the messages
    holder = TextField(null=True)  # the one call that may write
    finished = IntegerField()
    waiting = IntegerField(index=True)
    pending = TextField()
    answers = TextField()


class Messages(_Table):
    conversation = TextField()
    position = IntegerField()
    message = TextField()

    class Meta:
        primary_key = CompositeKey("conversation", "position")


class Expiring(_Table):
    key = BlobField(primary_key=True)  # bytes sort alike in every database
    expires_at = DoubleField(index=True)
    data = BlobField()


TABLES: list[Any] = [Schema, Pieces, Links, Calls, Spending, Conversations, Messages, Expiring]
