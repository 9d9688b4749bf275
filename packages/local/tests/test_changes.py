"""A folder that is watched gives the results of one that is read afresh."""

import mmap
import os
import random
import shutil
import sys
import time

import pytest

from modelhook_local import FileSearch
from modelhook_local._files import scan, watch

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux is watched."),
    pytest.mark.usefixtures("watched"),
]


def found(search, query="otter"):
    return sorted((each.title, each.excerpt) for each in search.search(query))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "release" / "files"
    (folder / "sub").mkdir(parents=True)
    (folder / "a.txt").write_text("otter 1")
    (folder / "sub/b.txt").write_text("badger")
    if watch.Watch.start([folder]) is None:
        pytest.skip("The temporary folder cannot be watched.")
    time.sleep(0.03)  # a file written this very moment is read again anyway
    return folder


@pytest.fixture
def listings(monkeypatch):
    made, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: made.append(folder) or scandir(folder))
    return made


def test_a_query_lists_no_folder_and_still_sees_each_write(folder, listings, monkeypatch):
    monkeypatch.setattr(scan, "_CHECKED_IN_TURN", 0)
    search = FileSearch(folder, index=folder / "index.db")
    search.refresh()
    listings.clear()
    with (folder / "sub/b.txt").open("w") as file:
        print("otter 2", file=file, flush=True)
        assert found(search) == [("a.txt", "otter 1"), ("sub/b.txt", "otter 2")]
    (folder / "a.txt").unlink()
    assert found(search) == [("sub/b.txt", "otter 2")]
    assert not listings


@pytest.mark.parametrize("seed", range(4))
def test_any_run_of_changes_is_followed(folder, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(scan, "_CHECKED_IN_TURN", 0)  # so that only events are relied on
    chance, outside = random.Random(seed), tmp_path / "outside.txt"
    search = FileSearch(folder, max_results=99, embedder="mock/echo")
    for step in range(40):
        files = sorted(path for path in folder.rglob("*.txt"))
        folders = sorted(path for path in folder.rglob("*") if path.is_dir())
        new = chance.choice([folder, *folders]) / f"{chance.choice(['', '', '.'])}{step}"
        match chance.randrange(8):
            case 0 if files:
                chance.choice(files).write_text(f"otter {step}")
            case 1 if files:
                chance.choice(files).unlink()
            case 2 if files:
                chance.choice(files).replace(chance.choice([new.with_name(f"{new.name}.txt"), *files]))
            case 3:
                new.mkdir()
                (new / "c.txt").write_text(f"otter {step}")
            case 4 if folders:
                chance.choice(folders).rename(folder / new.name)
            case 5 if folders:
                shutil.rmtree(chance.choice(folders))
            case 6:
                outside.write_text(f"otter {step}")
                os.link(outside, new.with_name(f"{new.name}.txt"))
            case _:
                new.with_name(f"{new.name}.txt").write_text(f"otter {step % 5}")
        names = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.txt")}
        expected = [(name, path.read_text()) for name, path in names.items() if "/." not in f"/{name}"]
        assert found(search) == sorted(expected)


def test_a_folder_above_may_be_swapped(folder):
    search = FileSearch(folder)
    assert found(search, "mink") == []
    folder.parent.rename(folder.parent.with_name("old"))
    folder.mkdir(parents=True)
    (folder / "c.txt").write_text("mink")
    assert found(search, "mink") == [("c.txt", "mink")]


def test_a_write_through_a_new_hard_link_is_found_without_a_refresh(folder, tmp_path, listings, monkeypatch):
    monkeypatch.setattr(scan, "_CHECKED_IN_TURN", 1)
    search = FileSearch(folder)
    search.refresh()
    listings.clear()
    for name in "a.txt", "sub/b.txt":
        os.link(folder / name, link := tmp_path / name[-5:])
        link.write_text("mink")
    assert [len(found(search, "mink")) for _ in range(2)] == [1, 2]
    assert not listings


def test_a_write_that_has_no_event_does_not_leave_old_text_in_a_result(folder, monkeypatch):
    monkeypatch.setattr(scan, "_CHECKED_IN_TURN", 0)
    search = FileSearch(folder)
    with (folder / "a.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        assert found(search) == [("a.txt", "otter 1")]
        mapped[-1:] = b"2"
        mapped.flush()
        assert found(search) == [("a.txt", "otter 2")]


def test_more_changes_than_the_system_queues_are_not_lost(folder):
    search = FileSearch(folder)
    search.refresh()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        most = int(limit.read())
    if most > 100_000:
        pytest.skip("The queue is too long to fill quickly.")
    names = [folder / ".one", folder / ".two"]
    for count in range(most + 1):
        names[count % 2].touch()
    (folder / "c.txt").write_text("mink")
    assert found(search, "mink") == [("c.txt", "mink")]


def test_a_network_drive_is_listed_for_each_query(folder, listings, monkeypatch):
    monkeypatch.setattr(watch, "_mounts", lambda roots: [("/", "ext4"), (f"{folder}/sub/", "nfs4")])
    search = FileSearch(folder)
    search.refresh()
    listings.clear()
    assert found(search) == [("a.txt", "otter 1")]
    assert listings
