"""Whatever the input, loading ends in a sound scan or in one line."""

import io
import tempfile
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import volseg

MOST_BYTES = 200e6
SCAN = (np.arange(5 * 6 * 7).reshape(5, 6, 7) % 251).astype("u1")
damage = st.lists(
    st.tuples(st.floats(0, 1, exclude_max=True), st.sampled_from([0, 1, 2, 16, 48, 127, 255])), max_size=4
)
fuzzed = settings(max_examples=80, deadline=10_000)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def loaded(path, **options):
    tracemalloc.start()
    try:
        volume = volseg.load(path, **options)
    except volseg.VolsegError as error:
        assert len(str(error).splitlines()) == 1
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MOST_BYTES
    assert volume.array.ndim == 3
    assert volume.array.dtype.isnative
    assert np.isfinite(volume.array).all()
    return volume


def damaged(data, changes):
    data = bytearray(data)
    for place, value in changes:
        data[int(place * len(data))] = value
    return data


def picture(plane, kind):
    Image.fromarray(plane).save(data := io.BytesIO(), kind)
    return data.getvalue()


@fuzzed
@given(
    st.binary(min_size=48, max_size=48) | st.binary(max_size=64),
    st.permutations([2, 2, 3]) | st.lists(st.integers(-2, 6) | st.integers() | st.floats(), max_size=4) | st.none(),
    st.sampled_from(["f4", ">f4", "i4", "u1", "f2", "c8", "O", "S4", "V0", "?", "M8[s]", "2u2", None])
    | st.text(max_size=5),
)
def test_raw(data, shape, dtype):
    with scratch() as folder:
        (folder / "a.raw").write_bytes(data)
        if volume := loaded(folder / "a.raw", shape=shape, dtype=dtype):
            assert volume.array.size * np.dtype(dtype).itemsize == len(data)


@fuzzed
@given(st.sets(st.text("aB_-. 0129٣²", min_size=1, max_size=7), max_size=7))
def test_names_of_slices(names):
    with scratch() as folder:
        for value, name in enumerate(sorted(names)):
            (folder / f"{name}.png").write_bytes(picture(np.full((2, 3), value, "u1"), "PNG"))
        if volume := loaded(folder):
            assert len(set(volume.array[:, 0, 0])) == len(volume.files) > 1


@fuzzed
@given(st.sets(st.integers(0, 12), min_size=2), st.text("ab_ 7", max_size=4), st.integers(1, 4))
def test_a_stack_is_whole_and_in_order_or_refused(numbers, prefix, digits):
    with scratch() as folder:
        for number in numbers:
            (folder / f"{prefix}z{number:0{digits}}.png").write_bytes(picture(np.full((2, 3), number, "u1"), "PNG"))
        volume = loaded(folder)
        assert (volume is not None) == (len(set(np.diff(sorted(numbers)))) == 1)
        assert volume is None or volume.array[:, 0, 0].tolist() == sorted(numbers)


@pytest.mark.filterwarnings("ignore")
@fuzzed
@given(st.sampled_from(["PNG", "TIFF", "BMP", "JPEG"]), st.integers(0, 4), damage)
def test_a_damaged_slice(kind, victim, changes):
    with scratch() as folder:
        for number, plane in enumerate(SCAN):
            (folder / f"{number}.{kind}").write_bytes(damaged(picture(plane, kind), changes * (number == victim)))
        volume = loaded(folder)
        assert volume or changes


@pytest.mark.filterwarnings("ignore")
@fuzzed
@given(st.sampled_from([{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}, {"truncate": True}]), damage)
def test_a_damaged_tiff_stack(options, changes):
    with scratch() as folder:
        tifffile.imwrite(data := io.BytesIO(), SCAN, **options)
        (folder / "a.tif").write_bytes(damaged(data.getvalue(), changes))
        assert loaded(folder / "a.tif") or changes
