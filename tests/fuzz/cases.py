"""A case is a short module: `kernel`, its `OPTIONS`, and `arguments`, which builds its inputs."""

import itertools
import linecache
import math
from contextlib import contextmanager
from functools import lru_cache

import ml_dtypes
import numpy as np
from fences import fenced

import kdsl
from kdsl import sfpu, simd, tpc

INTEGERS = ("i32", "i16", "u32", "u16", "i64", "u8", "i8", "u64")
WIDE_FLOATS = ("f32", "f16", "f64", "bf16")
BYTE_FLOATS = {"e5m2": kdsl.float8_e5m2, "e4m3": kdsl.float8_e4m3, "e4m3fn": kdsl.float8_e4m3fn}
FLOATS = (*WIDE_FLOATS, *BYTE_FLOATS)
TYPES = {name: getattr(kdsl, name) for name in INTEGERS + WIDE_FLOATS}
TYPES |= BYTE_FLOATS | {"bool_": np.bool_}
BUILTINS = ("fma", "ctz", "clz", "popcount", "bitcast", "bounded", "cast", "prange")
NAMES = TYPES | {name: getattr(kdsl, name) for name in BUILTINS} | {"np": np, "math": math}
NAMES |= {"sfpu": sfpu, "simd": simd, "tpc": tpc}

_numbers = itertools.count()


def bits(name):
    return np.dtype(TYPES[name]).itemsize * 8


def edges(t):
    if issubclass(t, np.integer):
        low, high = np.iinfo(t).min, np.iinfo(t).max
        width = np.iinfo(t).bits
        near = [0, 1, 2, width - 1, width, high, high - 1, high // 2 + 1, low, low + 1]
        return np.array(near + ([-1, -2] if low else []), t)
    info = ml_dtypes.finfo(t)
    sizes = [0, 1, 0.5, 1.5, 2.5, 1 + float(info.eps), 127.5, 256, 2**15, 2**31, 2**32, 2**63]
    sizes += [info.max, info.smallest_normal, info.smallest_subnormal, math.inf, math.nan]
    return np.array([sign * float(x) for x in sizes for sign in (1, -1)]).astype(t)


@lru_cache(256)
def _numbers_like(t, size, seed, style):
    rng, is_integer = np.random.RandomState(seed), issubclass(t, np.integer)
    low = 0 if issubclass(t, np.unsignedinteger) else -9
    if isinstance(style, range):
        return rng.randint(style.start, style.stop, size).astype(t)
    if t is np.bool_:  # any byte but zero is true
        trues = 1 if style == "small" else rng.randint(1, 256, size)
        return (rng.randint(0, 2, size) * trues).astype(np.uint8).view(t)
    if style in ("high", "low"):
        steps = rng.randint(0, 1 + seed % 3 * 4, size).astype(t) + t(seed % 12)
        return np.iinfo(t).max - steps if style == "high" else np.iinfo(t).min + steps
    if style == "small":
        return rng.randint(low, 10, size).astype(t)
    if is_integer:
        values = np.frombuffer(rng.bytes(size * np.dtype(t).itemsize), t)
        values = values >> (rng.randint(0, np.iinfo(t).bits, size) * (seed % 2)).astype(t)
    else:
        values = (rng.standard_normal(size) * 4).astype(t)
    if style == "edges":
        odd = edges(t)
        values = np.where(rng.rand(size) < 0.3, odd[rng.randint(0, len(odd), size)], values)
    return values


class Case:
    def __init__(self, text):
        self.text = text
        self.names = NAMES | {"__name__": "case"}
        self.filename = f"<case {next(_numbers)}>"
        exec(compile(text, self.filename, "exec"), self.names)
        self.function = self.names["kernel"]
        self.options = dict(self.names.get("OPTIONS", {}))
        self.elementwise = self.options.pop("elementwise", False)
        self.as_written = self.options.pop("as_written", False)  # the oracle need not patch it
        self.may_refuse = self.options.pop("may_refuse", ())  # keys of `compare.REFUSALS`
        self.intrinsics = self.options.pop("intrinsics", None)  # the model that they belong to

    @contextmanager
    def readable(self):
        """Lets the tracer find the source, as a notebook does."""
        lines = self.text.splitlines(keepends=True)
        linecache.cache[self.filename] = (len(self.text), None, lines, self.filename)
        try:
            yield
        finally:
            linecache.cache.pop(self.filename, None)

    def arguments(self):
        """Fresh arguments, and the whole blocks of memory that the arrays are views of."""
        blocks = []

        def data(t, size, seed=0, style="small", swapped=False, unaligned=False, fence="above"):
            dtype = np.dtype(t).newbyteorder() if swapped else np.dtype(t)
            raw, rest = fenced(size * dtype.itemsize + 2 * unaligned, fence)
            blocks.extend([rest, (raw[1:-1] if unaligned else raw).view(dtype)])
            with np.errstate(all="ignore"):
                blocks[-1][:] = _numbers_like(t, size, seed, style)
            return blocks[-1]

        self.names["data"] = data
        return self.names["arguments"](), blocks
