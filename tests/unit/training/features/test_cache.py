from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tf_yolo.training.features.cache import FeatureCache, compute_capacity
from tf_yolo.training.features.sampling import ViewId

PATH = Path("features.sqlite")
VIEW_BYTES = 100_000
RESERVED_BYTES = 10**6


def create_cache(fingerprint="first", slot_count=4, max_bytes=10**7):
    return FeatureCache(PATH, fingerprint, [slot_count], max_bytes, RESERVED_BYTES)


def create_arrays(view_index):
    return [np.zeros((0, 4), np.float32), np.full((VIEW_BYTES // 4, 2), view_index, np.float16)]


def write_views(cache, view_indices):
    for view_index in view_indices:
        cache.write_view(ViewId(0, view_index), create_arrays(view_index))
    cache.close()


def list_stored_views(cache):
    """Return the indices of the views that can be read, and check their values."""
    arrays_by_index = {index: cache.read_view(ViewId(0, index)) for index in range(40)}
    cache.close()
    view_indices = [index for index, arrays in arrays_by_index.items() if arrays]
    for index in view_indices:
        for actual, expected in zip(arrays_by_index[index], create_arrays(index), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    return view_indices


def set_free_bytes(monkeypatch, byte_count):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=byte_count))


def test_latest_views_persist_until_the_fingerprint_changes():
    write_views(create_cache(), range(6))
    assert list_stored_views(create_cache()) == [2, 3, 4, 5]
    assert list_stored_views(create_cache("second")) == []


def test_capacity_fits_in_the_size_limit():
    capacity = compute_capacity(10**6, VIEW_BYTES)
    write_views(create_cache(slot_count=capacity, max_bytes=10**6), range(40))
    assert list_stored_views(create_cache(slot_count=capacity)) == list(range(33, 40))
    assert PATH.stat().st_size <= 10**6


def test_size_limit_holds_with_too_many_slots(caplog):
    write_views(create_cache(slot_count=40, max_bytes=500_000), range(40))
    assert list_stored_views(create_cache(slot_count=40)) == [0, 1, 2, 3]
    assert PATH.stat().st_size <= 500_000
    assert caplog.text.count(str(PATH)) == 1


def test_cache_stops_growing_and_then_frees_its_space_as_the_disk_fills(monkeypatch):
    cache = create_cache()
    write_views(cache, [0, 1])
    set_free_bytes(monkeypatch, RESERVED_BYTES)
    write_views(cache, [2])
    assert list_stored_views(cache) == [0, 1]
    set_free_bytes(monkeypatch, 0)
    write_views(cache, [3])
    assert list_stored_views(cache) == []
    assert PATH.stat().st_size < VIEW_BYTES


@pytest.mark.parametrize("length", [10, 20_000, 200_000])
def test_truncated_file_is_rebuilt(length):
    write_views(create_cache(), range(4))
    PATH.write_bytes(PATH.read_bytes()[:length])
    cache = create_cache()
    assert list_stored_views(cache) == []
    write_views(cache, [7])
    assert list_stored_views(cache) == [7]


def test_view_with_a_changed_value_is_a_miss():
    write_views(create_cache(), range(4))
    PATH.write_bytes(PATH.read_bytes().replace(np.float16([2] * 50).tobytes(), bytes(100), 1))
    assert list_stored_views(create_cache()) == [0, 1, 3]
