import pickle

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from zarr.storage import ZipStore

from pipeline.core.errors import InputError
from pipeline.core.grid import ReplicaGroupId
from pipeline.storage import batch
from pipeline.storage.batch import Batch, BatchEntry, StoredArrays, pack_batch
from pipeline.storage.record_store import Store

ARRAYS = arrays.arrays(
    st.sampled_from(["?", "i1", "u8", "i8", "f4", "f8"]),
    arrays.array_shapes(min_dims=0, min_side=0),
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "a.b", "c"]), ARRAYS), max_size=5))
def test_a_batch_preserves_names_dtypes_shapes_and_bytes(records):
    def describe_arrays(record):
        return {name: (array.dtype, array.shape, array.tobytes()) for name, array in record.items()}

    packed = Batch(pack_batch([], records))
    for entry_index, record in enumerate(records):
        assert describe_arrays(StoredArrays(packed, entry_index)) == describe_arrays(record)


def test_a_batch_is_a_zarr_group_that_zarr_itself_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_MAX_CHUNK_LENGTH", 4)
    records = [{"x": np.arange(7.0), "up": np.array([True])}, {"x": np.arange(7.0, 11)}]
    (tmp_path / "batch.zip").write_bytes(data := pack_batch([], records))
    with ZipStore(tmp_path / "batch.zip") as store:
        group = zarr.open_group(store, mode="r")
        assert group["x.float64"][:].tolist() == list(range(11))
        assert group["up.bool"][:].tolist() == [True]
    assert StoredArrays(Batch(data), 1)["x"].tolist() == [7, 8, 9, 10]


def add_records(store, revision, *keys):
    entries = [
        BatchEntry(ReplicaGroupId(key, 0), {}, revision, {"revision": revision}) for key in keys
    ]
    store.add_batch(pack_batch(entries, [{"x": np.array(revision)} for _ in keys]))


def list_batches(directory):
    return list(directory.glob("batches/*.zip"))


def test_a_batch_is_deleted_only_when_all_its_records_are_superseded(tmp_path):
    store = Store(tmp_path)
    add_records(store, 0, "a", "b")
    add_records(store, 1, "a")
    assert len(list_batches(tmp_path)) == 2
    add_records(store, 1, "b")
    assert len(list_batches(tmp_path)) == 2
    records = [Store(tmp_path).read_record(ReplicaGroupId(key, 0)) for key in "ab"]
    assert [record.arrays["x"] for record in records] == [1, 1]


def test_a_superseded_batch_that_a_kill_left_is_ignored_and_then_deleted(tmp_path):
    store = Store(tmp_path)
    add_records(store, 0, "a")
    [old] = list_batches(tmp_path)
    content = old.read_bytes()
    add_records(store, 1, "a")
    old.write_bytes(content)
    store = Store(tmp_path)
    store.remove_superseded_batches()
    assert store.read_record(ReplicaGroupId("a", 0)).arrays["x"] == 1
    assert not old.exists()


def test_a_reader_gets_a_replaced_record_only_if_it_follows_the_run(tmp_path):
    writer = Store(tmp_path)
    add_records(writer, 0, "a")
    fixed, following = (pickle.dumps(Store(tmp_path, follow)) for follow in (False, True))
    add_records(writer, 1, "a")
    progress, stored = pickle.loads(following).read_record(ReplicaGroupId("a", 0))
    assert progress["revision"] == stored["x"] == 1
    with pytest.raises(InputError, match="has changed"):
        pickle.loads(fixed).read_record(ReplicaGroupId("a", 0))
