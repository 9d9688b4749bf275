import pytest

import modelhook
from modelhook_history import History


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    return (
        str(tmp_path / "history.db")
        if request.param == "sqlite"
        else request.getfixturevalue("real_postgres")
    )


@pytest.fixture
def history(where):
    with History(where) as opened:
        yield opened


@pytest.fixture
def recording(history, caplog):
    with modelhook.use(history):
        yield history
    assert not [each for each in caplog.get_records("call") if each.name == "modelhook_history"]


@pytest.fixture
def raw(where, tmp_path):
    """Gives every byte in the database's files, free pages included."""

    def read():
        if "://" not in where:
            return b"".join(each.read_bytes() for each in tmp_path.glob("history.db*") if each.is_file())
        import psycopg

        with psycopg.connect(where, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            files = connection.execute(
                "SELECT pg_read_binary_file(pg_relation_filepath(id)) FROM pg_class, unnest(ARRAY[oid, "
                "reltoastrelid]) AS id WHERE relnamespace = current_schema()::regnamespace AND id <> 0"
            )
            return b"".join(data for (data,) in files)

    return read
