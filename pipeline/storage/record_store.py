"""The record store: immutable batches, and an index of each replica group's latest record."""

import copy
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.grid import ReplicaGroupId
from pipeline.core.records import Progress, Record
from pipeline.storage.atomic_files import sync_directory, write_atomically
from pipeline.storage.batch import Batch, BatchEntry, StoredArrays, compute_batch_name, pack_batch

CACHE_BYTES, _CACHE_BATCHES = 2**28, 256
_COPY_BYTES, _COPY_RECORDS = 2**25, 2048


class RecordLocation(NamedTuple):
    batch_name: str
    entry_index: int
    revision: int
    progress: Progress


class Store:
    """The records in `directory` when it was opened, and those added through this instance.

    Another process may supersede a record. Reading it then raises `InputError`, so that revisions
    never mix; with `follows_updates`, the new revision is read instead.
    """

    def __init__(self, directory: Path, follows_updates: bool = False) -> None:
        self.directory, self._follows_updates = directory / "batches", follows_updates
        self.locations: dict[ReplicaGroupId, RecordLocation] = {}
        self.corrupt_paths: list[Path] = []  #: their records count as not yet run
        self.group_counts: dict[str, int] = {}  #: by point key: the highest stored group, plus 1
        self._known_batches: set[str] = set()
        self._live_record_counts: Counter[str] = Counter()  #: not superseded, by batch
        self._cache: OrderedDict[str, Batch] = OrderedDict()
        self._embedded_batches: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self.refresh_index()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": OrderedDict(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def refresh_index(self) -> bool:
        """Index the batches that other processes have added; return whether there were any."""
        previous_count, must_list = len(self._known_batches), True
        while must_list:
            must_list = False
            names = {path.name for path in self.directory.glob("[!.]*.zarr.zip")}
            for name in sorted(names - self._known_batches):
                self._known_batches.add(name)
                try:
                    self._index_batch(name, self._load_batch(name).entries)
                except FileNotFoundError:  # deleted since the listing, so its successor exists
                    must_list = True
                except InputError:
                    self.corrupt_paths.append(self.directory / name)
        return len(self._known_batches) > previous_count

    def list_groups(self, key: str) -> list[ReplicaGroupId]:
        """List the stored groups of the point with `key`, in index order."""
        group_ids = (ReplicaGroupId(key, index) for index in range(self.group_counts.get(key, 0)))
        return [group_id for group_id in group_ids if group_id in self.locations]

    def select_points(self, keys: Iterable[str]) -> Store:
        """Return a read-only view of the points with `keys`, which is cheap to pickle."""
        view = copy.copy(self)
        view._cache, view._lock = self._cache, self._lock
        view.group_counts = {key: self.group_counts[key] for key in keys}
        group_ids = (group_id for key in view.group_counts for group_id in self.list_groups(key))
        view.locations = {group_id: self.locations[group_id] for group_id in group_ids}
        view._known_batches = view._list_batches()
        view._live_record_counts, view.corrupt_paths = Counter(), []
        return view

    def embed_batches(self) -> Store:
        """Return a copy that contains its batches, for a process that cannot read `directory`."""
        portable = copy.copy(self)
        portable._embedded_batches = {
            name: (self.directory / name).read_bytes() for name in self._list_batches()
        }
        return portable

    def count_bytes(self) -> int:
        return sum((self.directory / name).stat().st_size for name in self._list_batches())

    def _list_batches(self) -> set[str]:
        return {location.batch_name for location in self.locations.values()}

    def get_progress(self, group_id: ReplicaGroupId) -> Progress | None:
        location = self.locations.get(group_id)
        return location.progress if location else None

    def read_record(self, group_id: ReplicaGroupId) -> Record:
        entry, arrays = self._read_entry(group_id)
        return Record(entry.progress, arrays)

    def _read_entry(self, group_id: ReplicaGroupId) -> tuple[BatchEntry, StoredArrays]:
        while True:
            location = self.locations[group_id]
            try:
                batch = self._load_batch(location.batch_name)
                return batch.entries[location.entry_index], StoredArrays(
                    batch, location.entry_index
                )
            except FileNotFoundError:
                if not (self._follows_updates and self.refresh_index()):
                    study_directory = self.directory.parents[1]
                    raise InputError(
                        f"{study_directory} has changed since it was opened; open it again"
                    ) from None

    def copy_records(self, source: Store, group_ids: Sequence[ReplicaGroupId]) -> None:
        """Copy the records of `group_ids` from `source`, superseding any in this store."""
        ordered = sorted(group_ids, key=lambda group_id: source.locations[group_id][:2])
        entries, records, byte_count = [], [], 0
        for group_id in ordered:
            entry, arrays = source._read_entry(group_id)
            revision = self.locations[group_id].revision + 1 if group_id in self.locations else 0
            entries.append(entry._replace(revision=revision))
            records.append(dict(arrays))
            byte_count += sum(array.nbytes for array in records[-1].values())
            is_full = byte_count > _COPY_BYTES or len(entries) == _COPY_RECORDS
            if is_full or group_id == ordered[-1]:
                self.add_batch(pack_batch(entries, records))
                entries, records, byte_count = [], [], 0

    def add_batch(self, data: bytes) -> None:
        """Store a packed batch, then delete the batches whose records are all superseded."""
        name, entries = compute_batch_name(data), Batch(data).entries
        self.directory.mkdir(exist_ok=True)
        write_atomically(self.directory / name, data)
        previous_batches = {
            self.locations[entry.group_id].batch_name
            for entry in entries
            if entry.group_id in self.locations
        }
        self._known_batches.add(name)
        self._index_batch(name, entries)
        self._delete_if_superseded(previous_batches)

    def remove_superseded_batches(self) -> None:
        """Delete the superseded batches that a killed run left, and rename corrupt ones."""
        while self.corrupt_paths:
            path = self.corrupt_paths.pop()
            with suppress(FileNotFoundError):
                path.replace(path.with_suffix(".damaged"))
        self._delete_if_superseded(self._known_batches)

    def _delete_if_superseded(self, names: Iterable[str]) -> None:
        superseded = [name for name in names if not self._live_record_counts[name]]
        if superseded:  # without the sync, a power failure could lose a batch and its successor
            sync_directory(self.directory)
        for name in superseded:
            (self.directory / name).unlink(missing_ok=True)
            self._cache.pop(name, None)

    def _index_batch(self, name: str, entries: Sequence[BatchEntry]) -> None:
        for entry_index, (group_id, _, revision, progress) in enumerate(entries):
            previous = self.locations.get(group_id)
            if group_id.group_index >= self.group_counts.get(group_id.key, 0):
                self.group_counts[group_id.key] = group_id.group_index + 1
            if previous is None or previous.revision < revision:
                self.locations[group_id] = RecordLocation(name, entry_index, revision, progress)
                self._live_record_counts[name] += 1
                if previous:
                    self._live_record_counts[previous.batch_name] -= 1

    def _load_batch(self, name: str) -> Batch:
        with self._lock:
            if name != next(reversed(self._cache), None):  # batches grow as they are unpacked
                cached_bytes = sum(batch.nbytes for batch in self._cache.values())
                while cached_bytes > CACHE_BYTES or len(self._cache) > _CACHE_BATCHES:
                    cached_bytes -= self._cache.popitem(last=False)[1].nbytes
            if name not in self._cache:
                data = self._embedded_batches.get(name) or (self.directory / name).read_bytes()
                if compute_batch_name(data) != name:
                    raise InputError(f"{self.directory / name} is corrupt; run the study again")
                self._cache[name] = Batch(data)
            self._cache.move_to_end(name)
            return self._cache[name]
