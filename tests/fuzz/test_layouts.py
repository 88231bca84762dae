"""Every layout that NumPy makes, read and written by native code, against plain Python."""

import numpy as np
import pytest

import kdsl

ROWS, COLUMNS = 3, 37
SIZE = ROWS * COLUMNS


def counting(size, dtype=np.int32):
    return (np.arange(size) * 37 % 101 - 50).astype(dtype)


def unaligned(dtype):
    raw = np.zeros(SIZE * np.dtype(dtype).itemsize + 1, np.uint8)
    array = raw[1:].view(dtype)
    array[:] = counting(SIZE)
    return array.reshape(ROWS, COLUMNS), raw


def field(dtype):
    records = np.zeros((ROWS, COLUMNS), [("tag", np.uint8), ("x", dtype)])
    records["x"] = counting(SIZE).reshape(ROWS, COLUMNS)
    return records["x"], records


def view(cut, dtype=np.int32):
    def make():
        block = counting(6 * SIZE, dtype).reshape(2 * ROWS, 3 * COLUMNS)
        return cut(block), block

    return make


def windows(block):
    return np.lib.stride_tricks.sliding_window_view(block[0], COLUMNS, writeable=True)[:ROWS]


def frozen(block):
    block.flags.writeable = False
    return block[:ROWS, :COLUMNS]


LAYOUTS = {
    "strided": view(lambda x: x[::2, ::3]),
    "reversed": view(lambda x: x[ROWS - 1 :: -1, COLUMNS - 1 :: -1]),
    "fortran": view(lambda x: x.ravel()[:SIZE].reshape(COLUMNS, ROWS).T),
    "broadcast rows": view(lambda x: np.broadcast_to(x[0, :COLUMNS], (ROWS, COLUMNS))),
    "broadcast columns": view(lambda x: np.broadcast_to(x[:ROWS, :1], (ROWS, COLUMNS))),
    "read-only": view(frozen),
    "overlapping itself": view(windows),
    "no rows": view(lambda x: x[:0, :COLUMNS]),
    "no columns": view(lambda x: x[:ROWS, :0]),
    "byte-swapped": view(lambda x: x[:ROWS, :COLUMNS], np.dtype(np.float16).newbyteorder()),
    "unaligned": lambda: unaligned(np.float64),
    "unaligned and swapped": lambda: unaligned(np.dtype(np.int32).newbyteorder()),
    "packed field": lambda: field(np.int32),
}


@kdsl.kernel
def blend(source, target):
    largest = source.dtype.type(-99)
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            if source[i, j] > -20:
                target[i, j] += source[i, -1 - j]
            largest = max(largest, source[i, j])
    return largest


@kdsl.elementwise
def doubled(x):
    return x + x


def ending(function, *arguments):
    try:
        return function(*arguments)
    except ValueError as error:
        assert "read-only" in str(error)
        return ValueError


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_written_and_overlapped_as_python_does(layout):
    def run(function):
        array, block = LAYOUTS[layout]()
        plain = np.ones(array.shape, array.dtype.newbyteorder("="))
        results = [ending(function, *x) for x in ((array, plain), (plain, array), (array, array))]
        return results, block.tobytes(), plain.tobytes()

    assert run(blend) == run(blend.py_func)
    array, _ = LAYOUTS[layout]()
    assert np.array_equal(doubled(array), array + array)


def test_arrays_of_no_dimensions():
    @kdsl.kernel
    def bump(total, step):
        total[()] += step
        total[...] = total * step[()]
        return total[()], total.ndim, total.size

    total = np.array(3, np.int16)
    assert bump(total, np.array(2, np.int16)) == (10, 0, 1) and total == 10
    assert doubled(total) == 20


def test_a_mapped_file_is_written_only_if_it_was_opened_to_be(tmp_path):
    path, ones = tmp_path / "mapped", np.ones((ROWS, COLUMNS), np.int32)
    mapped = np.memmap(path, np.int32, "w+", shape=ones.shape)
    blend(ones, mapped)
    mapped.flush()
    with pytest.raises(ValueError, match="read-only"):
        blend(ones, np.memmap(path, np.int32, "r", shape=ones.shape))
    blend(ones, np.memmap(path, np.int32, "c", shape=ones.shape))
    assert path.read_bytes() == ones.tobytes()


@pytest.fixture
def huge(tmp_path):
    """A sparse file, so only the pages that are touched cost anything."""
    yield np.memmap(tmp_path / "huge", np.uint8, "w+", shape=2**32 + 200)
    (tmp_path / "huge").unlink()


@pytest.mark.parametrize("start", [2**31 - 100, 2**32 - 100])
def test_indices_beyond_32_bits(huge, start):
    @kdsl.kernel
    def fill_and_find(a, start, places, found):
        for i in range(start, start + 250):
            a[i] = i - start
        for i in range(len(places)):
            found[i] = a[places[i]]
        best, where = a[0], -1
        for i in range(start, start + 250):
            if a[i] > best:
                best, where = a[i], i
        return where, len(a), a[start + 7 - len(a)]

    places, found = start + np.arange(70) * 3, np.zeros(70, np.uint8)
    assert fill_and_find(huge, start, places, found) == (start + 249, len(huge), 7)
    assert huge[start - 1 : start + 251].tolist() == [0, *range(250), 0]
    assert found.tolist() == list(range(0, 210, 3))
    with pytest.raises(IndexError, match=str(len(huge))):
        fill_and_find(huge, len(huge) - 249, places, found)


def test_small_indices_times_large_strides(huge):
    @kdsl.kernel
    def gather(a, places, found):
        for i in range(len(places)):
            found[i] = a[places[i]]

    column = huge[:: 2**27]
    column[:] = np.arange(len(column))
    places, found = np.arange(-33, 33, dtype=np.int32), np.zeros(66, np.uint8)
    gather(column, places, found)
    assert np.array_equal(found, column[places])


def test_counts_beyond_32_bits():
    @kdsl.kernel
    def count_and_last(a):
        count, last = 0, -1
        for i in range(len(a)):
            if a[i] > 0:
                count, last = count + 1, i
        return count, last

    size = 2**31 + 77
    assert count_and_last(np.broadcast_to(np.int8(1), size)) == (size, size - 1)
