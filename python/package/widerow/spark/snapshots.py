"""Backups that give all of a DataFrame's tasks the same state of a database, however it changes.

Spark plans in worker processes on the driver's machine, and tells none when a DataFrame is done with. So a worker notes
each snapshot in a ledger, which is a directory of symbolic links, and the driver removes them.
"""

import atexit
import functools
import os
import shutil
import stat
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from widerow import _native
from widerow.shards import MANIFEST, Shards


@dataclass(frozen=True)
class Snapshot:
    path: Path
    taken_at: int
    """In milliseconds since 1970. Cells expire by it, so that every task sees the same ones."""

    def open(self) -> _native.Database:
        return _native.Database(self.path, read_only=True, stopped_at=self.taken_at)


def take(source: Path, directory: Path | None, ledger: Path) -> list[Snapshot]:
    """Of a database, or of each of its shards. They lie beside it by default, where they can be hard links."""
    databases = Shards(source).paths if (source / MANIFEST).exists() else [source]
    name = f"{source.name}.snapshot-{uuid.uuid4().hex}"
    home = (directory or source.parent) / name
    (ledger / name).symlink_to(home)
    snapshots = []
    for number, path in enumerate(databases):
        database = _native.Database(path, read_only=True)
        if number == 0:
            _make_no_more_open(home, path)
        snapshots.append(Snapshot(home / str(number), time.time_ns() // 1_000_000))
        database.backup(snapshots[-1].path)
        _let_readers_in(snapshots[-1].path, path)
    return snapshots


def _let_readers_in(copy: Path, database: Path) -> None:
    """A backup is private, and executors may run as another user. Those who can read ``database`` may read this one."""
    files = (database / "widerow.manifest").stat()
    for path, source in [*((file, files) for file in copy.iterdir()), (copy, database.stat())]:
        own = path.stat()
        # A hard link is the database's own file, and has its mode already.
        if path.is_dir() or own.st_nlink == 1:
            readers = 0o055 if own.st_gid == source.st_gid else 0o005
            path.chmod(stat.S_IMODE(own.st_mode) | source.st_mode & readers)


def _make_no_more_open(home: Path, database: Path) -> None:
    """Lets only those into ``home`` who can reach ``database``, which may owe its privacy to a directory above it."""
    home.mkdir(mode=stat.S_IRWXU, parents=True)
    group = home.stat().st_gid
    mode = stat.S_IRWXU | stat.S_IXGRP | stat.S_IXOTH
    for status in map(os.stat, [database, *database.parents]):
        if not status.st_mode & stat.S_IXOTH:
            mode &= ~stat.S_IXOTH
        if not status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
            mode &= ~stat.S_IXGRP
    home.chmod(mode)


@functools.cache
def ledger_of_driver() -> Path:
    ledger = Path(tempfile.mkdtemp(prefix="widerow-snapshots-"))
    driver = os.getpid()

    @atexit.register
    def remove() -> None:
        # A forked child inherits this call, and its parent may still read the snapshots.
        if os.getpid() == driver:
            release_snapshots()
            ledger.rmdir()

    return ledger


def release_snapshots() -> None:
    """Removes the snapshots of all DataFrames so far, which then cannot be read again. It also happens at exit."""
    for link in ledger_of_driver().iterdir():
        shutil.rmtree(link.readlink(), ignore_errors=True)
        link.unlink()
