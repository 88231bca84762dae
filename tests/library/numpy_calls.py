"""Calls of NumPy's functions, each with the kinds of argument that it is tried on.

An array is `types:axes`. The types are `*` for any, `r` for real, `n` for real but bool, `f` for
floats, `i` for integers and `b` for bools, all with whatever values they have; `w` is floats or
complex numbers that are all finite, and `@n` is indices into an axis `n`. An axis is a digit, or a
letter that stands for one extent throughout a call. `k` alone is a small Python integer.
"""

import operator

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.linalg import norm


def ranked(part, a, ks):
    """What a partition promises: the wanted ranks, and the same elements on either side."""
    return part[ks], np.sort(part[: ks[0]]), np.sort(part), len(a)


def sorted_in_place(a):
    a.sort(axis=0)
    a[::-1].sort()


def partitioned_in_place(a, k):
    a.partition(k)
    a[:k].sort()
    a[k:][1:].sort()


def flat_stores(a, v, k):
    view = a.flat
    view[k] = 1
    view[k] += 1
    a.T.flat[::2] = v
    return view[k], view[1:], len(view)


def stores_apart(a, i, v):
    a[i, :, i] = v
    a[1:, ..., i, 0] += 1


def new_shape(a):
    b, c = a.copy(), a.copy() + 1
    b.shape = c.shape = -1
    return b, c


def stores_as_bits(a):
    bits = a.view(np.dtype(f"u{a.itemsize}"))
    bits[::2] >>= 1
    a[1:] = a[:-1]
    bits[:, 1:] = bits[:, :-1]
    return bits, bits.T.ravel(), np.sort(bits, None), bits.view(a.dtype), bits.view()


def factors(a, full):
    """What a singular value decomposition promises."""
    u, s, vh = np.linalg.svd(a, full)
    return s, (u[:, : len(s)] * s) @ vh[: len(s)], u.T @ u, vh @ vh.T


def dominant(a):
    """A matrix that is far from singular, and needs its rows exchanged."""
    return (a + 200 * np.eye(a.shape[-1], dtype=a.dtype))[..., ::-1, :]


def positive(a):
    return a @ a.conj().mT + 9 * np.eye(a.shape[-1], dtype=a.dtype)


def rebuilt_from_eigenvectors(a):
    """Their signs are anyone's choice."""
    values, vectors = np.linalg.eigh(a)
    return values, vectors * values[..., None, :] @ vectors.mT, vectors.mT @ vectors


SORTING = [
    (lambda a: np.sort(a), "r:n"),
    (lambda a: (np.sort(a, 0), np.sort(a, None)), "r:mn"),
    (lambda a: np.signbit(np.sort(a, kind="stable")), "f:n"),
    (lambda a: np.sort(a[np.isfinite(a)]), "w:n"),
    (sorted_in_place, "r:mn"),
    (lambda a: a.argsort(kind="stable"), "r:n"),
    (lambda a: np.argsort(a + a, axis=-2, stable=True), "r:lmn"),
    (lambda a, k: ranked(np.partition(a, k), a, [k]), "r:n k"),
    (lambda a: ranked(np.partition(a, (1, -2)), a, [1, -2]), "r:n"),
    (lambda a, k: ranked(a[np.argpartition(a, k)], a, [k]), "r:n k"),
    (partitioned_in_place, "i:n k"),
    (lambda a, b: np.lexsort((a, b)), "r:n r:n"),
    (lambda a, v: np.searchsorted(np.sort(a), v), "r:n r:lm"),
    (lambda a, k: a.searchsorted(k, "right", np.argsort(a)), "r:n k"),
    (lambda a, v: np.searchsorted(np.sort(a), v, side="right"), "f:n f:m"),
    (lambda x, e: (np.digitize(x, np.sort(e)), np.digitize(x, np.sort(e)[::-1], True)), "r:n i:m"),
    (lambda a: np.unique(a), "r:mn"),
    (lambda a: np.unique(a, True, True, True), "r:mn"),
    (lambda a: np.unique(a, return_counts=True, equal_nan=False), "f:n"),
    (lambda a, b: (np.isin(a, b), np.isin(a, (1, 2), invert=True)), "r:lm r:n"),
    (lambda a, b: (np.union1d(a, b), np.intersect1d(a, b)), "r:m r:n"),
    (lambda a, b: (np.setdiff1d(a, b), np.setxor1d(a, b)), "r:m r:n"),
    (lambda a: np.median(a), "r:mn"),
    (lambda a: np.median(a, (0, 2), keepdims=True), "n:l3n"),
    (lambda a: np.nanmedian(a, axis=0), "f:mn"),
    (lambda a, k: np.percentile(a, 13.0 * k), "n:n k"),
    (lambda a: np.percentile(a, (0, 25, 90, 100), axis=1, keepdims=True), "n:mn"),
    (lambda a: np.quantile(a, 0.3, 0, method="lower"), "n:mn"),
    (lambda a: np.quantile(a, [0.25, 0.5, 0.8], method="nearest"), "n:n"),
    (lambda a: np.quantile(a, 0.4, method="higher"), "n:n"),
    (lambda a: np.nanquantile(a, 0.7, method="midpoint"), "f:n"),
    (lambda a: np.nanpercentile(a, 35, axis=-1), "f:m7"),
    (lambda a: np.unique(a % 2, True, True, True, axis=0), "i:mn"),
    (lambda a: np.unique(a, axis=-1), "r:l2n"),
]

JOINING = [
    (lambda a, b: np.concatenate((a, b, a + a)), "*:mn *:ln"),
    (lambda a, b: np.concatenate([a, b], axis=-1), "*:mn *:ml"),
    (lambda a, b: np.concatenate((a, b)), "r:mn r:lm"),
    (lambda a, k: np.concatenate((a, [k, 1], k), None, dtype=float), "r:mn k"),
    (lambda a, b, out: np.concatenate((a, b), out=out), "b:2 b:3 n:5"),
    (lambda a, b: (np.stack((a, b)), np.stack([a, b], axis=-1)), "*:mn *:mn"),
    (lambda a, b: np.stack((a, b)), "r:m r:n"),
    (lambda a, k: (np.hstack((a, k, a)), np.vstack((a, a)), np.dstack((a, a))), "*:n k"),
    (lambda a, b: (np.column_stack((a, b)), np.vstack((b.T, a))), "*:n *:nm"),
    (lambda a, k: (np.append(a, k), np.append(a, a, axis=1)), "*:mn k"),
    (lambda a, k: (np.r_[k, a, 0:k], np.c_[a, a]), "n:n k"),
    (lambda a: (*np.split(a, 2), *np.split(a, (1, 3), axis=1)), "*:mn"),
    (lambda a: (*np.hsplit(a, 2), *np.vsplit(a, [1]), *np.dsplit(a, 1)), "*:m4n"),
    (lambda a: tuple(np.array_split(a, 3)), "*:n"),
    (lambda a, k: (np.tile(a, k), np.tile(a, (2, 1, k))), "*:mn k"),
    (lambda a, k: (np.repeat(a, abs(k)), a.repeat(2, axis=0), np.repeat(k, k)), "*:mn k"),
    (lambda a, i: np.repeat(a, i % 3, axis=1), "*:mn @3:n"),
    (lambda a, i: np.repeat(a, i), "*:n @3:m"),
    (lambda a, k: np.resize(a, (3, abs(k))), "*:n k"),
    (lambda a, k: (np.roll(a, k), np.roll(a, k, 0), np.roll(a, (k, -1), (1, 0))), "*:mn k"),
    (lambda a, k: np.pad(a, k), "*:mn k"),
    (lambda a: np.pad(a, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), "n:mn"),
    (lambda a, i: np.pad(a, i, "edge"), "*:mn @3:2"),
    (lambda a: np.pad(a, (2, 7), mode="reflect"), "*:mn"),
    (lambda a: (np.pad(a, 6, "symmetric"), np.pad(a, (7, 1), "wrap")), "*:n"),
    (lambda a: (np.diff(a), np.diff(a, 2, axis=0)), "*:mn"),
    (lambda a, k: np.diff(a, k), "*:n k"),
    (lambda a, k: np.diff(a, prepend=k, append=a), "r:mn k"),
    (lambda a: np.ediff1d(a, to_begin=a[:1]), "n:mn"),
    (
        lambda a, k, i: (np.delete(a, k), np.delete(a, i, 1), np.delete(a, slice(k), 0)),
        "*:mn k @n:l",
    ),
    (lambda a, k: (np.insert(a, k, 1), np.insert(a, k, a[:, 0], axis=1)), "*:m4 k"),
    (lambda a, i, v: (np.insert(a, i, 1), np.insert(a, i, v, axis=1)), "n:mn @n:l b:l"),
    (lambda a, v: (np.insert(a, [1], v), np.insert(a, (2, 0, 2), 7)), "n:n b:m"),
]

PICKING = [
    (lambda a, i: (np.take(a, i), a.take(i, axis=1)), "*:mn @n:l2"),
    (lambda a, k: (np.take(a, k, 0), np.take(a, (k, 1), mode="wrap")), "*:3n k"),
    (lambda a, i: np.take(a, 3 * i, mode="clip"), "*:n @n:m"),
    (lambda a, i, out: np.take(a, i, out=out), "b:n @n:m b:m"),
    (lambda a, i: np.take_along_axis(a, i, 1), "*:mn @n:ml"),
    (lambda a, i: np.put_along_axis(a, i, 1, axis=0), "*:mn @m:1n"),
    (lambda a, i, v: np.put(a, i, v), "n:mn @n:l b:2"),
    (lambda a, mask, v: np.putmask(a, mask, v), "n:mn b:mn b:l"),
    (lambda a, b, mask: np.copyto(a, b, where=mask), "f:mn i:n b:m1"),
    (lambda a, mask: (np.compress(mask, a, 0), np.extract(a, a), np.argwhere(a)), "r:mn b:m"),
    (lambda a: np.select([a < 0, a < 3], [a, 2 * a], 7), "n:n"),
    (lambda a: (np.trim_zeros(a), np.trim_zeros(a, "f")), "b:n"),
    (lambda i, k: np.unravel_index(i, (2, k, 3)), "@n:m k"),
    (lambda i, j: np.ravel_multi_index((abs(i), abs(j)), (3, 4)), "@3:n @3:n"),
    (
        lambda a, i: (a[i, :, i], a[None, i, ..., 0], a[0, :, i], a[i[:, None], None, :, i]),
        "*:nmn @n:l",
    ),
    (lambda a, i: a[:, i, ..., i], "*:mnn @n:l"),
    (lambda a, mask: (a[:, mask], a.T[mask.T, ::2], a[0, mask]), "*:2mn b:mn"),
    (lambda a, mask: a[:, mask], "r:2n b:m"),
    (stores_apart, "n:nmn @n:1 b:m"),
    (lambda a, i, j: a[np.ix_(i, j)], "*:mn @m:l b:n"),
    (flat_stores, "n:mn b:l k"),
    (lambda a: sum(int(x > 0) * k for k, x in enumerate(a.flat)), "r:lmn"),
    (lambda a, b: (operator.imul(a, b), operator.iadd(1, len(a))), "n:mn b:n"),
    (lambda a, k: operator.itemgetter(k, 0)(a), "*:mn k"),
    (lambda a, k: operator.setitem(a, k, operator.inv(k) > 0), "*:n k"),
    (lambda i, a, b: (np.choose(abs(i), (a, b, a, a)), i.choose(b, mode="wrap")), "@3:n n:n n:2n"),
    (lambda a, mask, v: np.place(a, mask, v), "n:mn b:mn b:l"),
]

SHAPES = [
    (lambda a, k: (np.atleast_1d(k), *np.atleast_2d(a, k), np.atleast_3d(a)), "*:n k"),
    (lambda a: (np.moveaxis(a, 0, -1), np.moveaxis(a, (2, 0), (0, 1)), a.mT), "*:lmn"),
    (lambda a: (a.reshape(-1, 2, order="F"), a.ravel("F"), a.flatten(order="F")), "*:m2n"),
    (lambda a: (np.asfortranarray(a), a.copy("F"), np.array(a, order="F", ndmin=3)), "*:mn"),
    (lambda a: (np.zeros_like(a, order="F").strides, a.nbytes, np.ndarray(a.shape).shape), "*:23"),
    (lambda a, b: (*np.broadcast_arrays(a, b), np.broadcast_shapes(a.shape, 1)), "*:m1 *:n"),
    (lambda a, k: sliding_window_view(a, k).sum(axis=-1), "i:n k"),
    (lambda a: (sliding_window_view(a, (2, 1)), sliding_window_view(a, 2, -1)), "*:mn"),
    (lambda a: as_strided(a.copy(), (4, 3), (a.itemsize, 2 * a.itemsize)), "*:8"),
    (new_shape, "n:mn"),
    (lambda a, k: (np.diag(a, k), np.diag(np.diag(a), k), np.diagflat(a[:2, :2])), "*:mn k"),
    (lambda a, k: (a.diagonal(k, 2, 0), a.trace(), np.trace(a[0], k)), "*:2mn k"),
    (lambda a, v: (np.fill_diagonal(a, 1), np.fill_diagonal(a[1:], v)), "n:mn b:2"),
    (lambda a, k: (np.triu(a, k), np.tril(a, k), np.triu(a[0, 0]), np.tri(3, 2, k)), "*:22n k"),
    (lambda a, k: (np.triu_indices(len(a), k), np.tril_indices(3, k, len(a))), "b:n k"),
    (
        lambda a: (np.triu_indices_from(a, 1), np.tril_indices_from(a), np.diag_indices(len(a))),
        "b:mn",
    ),
    (lambda a: (np.rot90(a), np.rot90(a, -1, (2, 0))), "*:lmn"),
    (lambda a, b: (np.meshgrid(a, b), np.meshgrid(a, b, a, indexing="ij", sparse=True)), "*:m *:n"),
    (
        lambda k: (
            np.mgrid[-2:k, 1:6:2],
            np.ogrid[: k + 2, 0:1:3j],
            np.mgrid[k:5],
            np.indices((2, abs(k))),
        ),
        "k",
    ),
    (lambda k: (np.logspace(0, k, 4), np.geomspace(k, 8 * k, 4)), "k"),
    (stores_as_bits, "n:mn"),
    (lambda a: (a.view(np.uint8), a.astype("i1").view(bool), (~a).view("i1").sum()), "b:mn"),
    (lambda a: (a + 1j).copy()[1:].view(a.real.dtype), "w:mn"),
    (lambda a: (a.sum(1, keepdims=True).squeeze(), np.squeeze(a[None, :, None])), "*:23"),
    (lambda a: (np.rollaxis(a, 2), np.rollaxis(a, 0, 3), np.rollaxis(a, -2, -1)), "*:lmn"),
    (lambda a, k: (np.transpose([a, a]), np.flip((k, 1)), np.expand_dims(k, 0)), "*:n k"),
    (lambda k: np.nonzero([k, 0, 1]), "k"),
]

UFUNCS = [
    (lambda a, b, mask, out: np.add(a, b, out, where=mask), "n:mn n:n b:m1 f:mn"),
    (lambda a, b: np.power(a, b, out=np.ones(len(a), int), where=b > 0), "i:n @3:n"),
    (lambda a, out: np.multiply(a, 1.5, out=out, casting="unsafe"), "b:n i:n"),
    (lambda a, b: np.add(a, b, dtype=np.float32, casting="safe"), "r:n r:n"),
    (lambda a, q, r: np.divmod(a, 3, out=(q, r)), "@n:n f:n f:n"),
    (lambda a, out: (np.sum(a, 0, out=out), np.cumsum(a[0], out=out)), "r:2n f:n"),
    (lambda a, out: np.sum(a, axis=0, out=out), "b:2n i:m"),
    (lambda a, mask: (a.sum(where=mask), np.prod(a, 0, initial=2, where=mask)), "*:m2 b:2"),
    (lambda a, mask: (a.max(initial=1), np.min(a, 1, where=mask, initial=3)), "n:mn b:mn"),
    (lambda a, mask: (a.any(where=mask), np.all(a, 0, where=mask, keepdims=True)), "r:mn b:mn"),
    (lambda a, mask: (a.mean(0, where=mask), np.std(a, where=mask, ddof=1)), "*:mn b:mn"),
    (lambda a: (np.add.reduce(a), np.multiply.reduce(a, None), np.logical_or.reduce(a, 1)), "*:m2"),
    (lambda a: (np.subtract.reduce(a, 1), np.subtract.reduce(a, initial=1, keepdims=True)), "n:mn"),
    (lambda a: np.subtract.reduce(a, None), "n:mn"),
    (
        lambda a: (np.bitwise_and.reduce(a, (0, 1)), np.gcd.reduce(a), np.logical_xor.reduce(a)),
        "i:mn",
    ),
    (lambda a: (np.maximum.reduce(a), np.fmin.reduce(a, 1), np.hypot.reduce(a * 1.0)), "n:mn"),
    (
        lambda a: (np.minimum.accumulate(a), np.add.accumulate(a, 1), np.fmax.accumulate(a, -1)),
        "r:mn",
    ),
    (lambda a: (np.cumprod(a), a.cumprod(0, complex)), "*:22"),
    (lambda a, i: (np.add.reduceat(a, i), np.maximum.reduceat(a.T, abs(i), 1)), "r:nm @n:l"),
    (lambda a, b, k: (np.multiply.outer(a, b), np.less.outer(k, a)), "r:lm r:n k"),
    (lambda a, i, v: (np.add.at(a, i, v), np.negative.at(a, i)), "n:n @n:m b:m"),
    (lambda a, i, j: np.maximum.at(a, (i, j), 2), "n:mn @m:l @n:l"),
    (lambda a: (np.multiply.at(a, a > 0, 2), np.add.at(a, slice(1, None), a[:-1].copy())), "n:mn"),
    (lambda a: (np.nan_to_num(a, posinf=5), np.nan_to_num(a, False, 1, 2, 3)), "f:n"),
]

STATISTICS = [
    (lambda a, x: np.gradient(a, np.cumsum(x % 2 + 1), 0.5), "w:4n i:4"),
    (lambda a, x: np.gradient(a, x, axis=-1), "w:n3 @9:3"),
    (lambda a, k: np.apply_along_axis(lambda row, n: row.sum() * n, 1, a, k), "f:lmn k"),
    (lambda a: (np.apply_along_axis(np.sort, 0, a), np.apply_along_axis(np.diag, 0, a[0])), "r:2n"),
    (lambda a: (np.nansum(a), np.nansum(a, 0, keepdims=True), np.nanprod(a, -1)), "*:m3"),
    (lambda a: (np.nancumsum(a), np.nancumprod(a, axis=1)), "r:m3"),
    (lambda a: (np.nanmin(a), np.nanmax(a, axis=0), np.nanmax(a, 1, keepdims=True)), "r:mn"),
    (lambda a: (np.nanargmin(a), np.nanargmax(a, axis=0)), "r:mn"),
    (lambda a: (np.nanmean(a), np.nanmean(a, axis=0)), "*:mn"),
    (lambda a: (np.nanvar(a, 1, ddof=1), np.nanstd(a, keepdims=True)), "*:mn"),
    (lambda a: (np.ptp(a), np.ptp(a, 0)), "n:mn"),
    (lambda a, w: (np.average(a), np.average(a, 1, w, True), np.average(w, weights=w)), "*:2n r:n"),
    (lambda a: (np.cov(a), np.cov(a, rowvar=False, bias=True), np.cov(a[0])), "*:34"),
    (lambda a, b: (np.cov(a, b, ddof=0), np.corrcoef(a, b)), "r:7 r:7"),
    (
        lambda a, b: (
            np.allclose(a, b, atol=9),
            np.allclose(a, a),
            np.allclose(a, a, equal_nan=True),
        ),
        "*:mn *:n",
    ),
    (
        lambda a, b: (np.array_equal(a, b), np.array_equal(a, a), np.array_equal(a, a, True)),
        "*:n *:m",
    ),
    (lambda i, k: np.bincount(abs(i), minlength=k), "@n:m k"),
    (lambda i, w: np.bincount(i + 2, w) + 0.0, "@3:n r:n"),
    (lambda a, k: np.histogram(a, k), "n:mn k"),
    (lambda a, w: np.histogram(a, 7, (-3, 4), weights=w), "n:n n:n"),
    (lambda a, e: np.histogram(a, np.sort(e), density=True), "n:n i:4"),
    (lambda a: np.histogram_bin_edges(a, range=(0.5, 2)), "n:n"),
    (lambda x, p, f: np.interp(x / 2, np.sort(p), f), "r:lm i:n r:n"),
    (lambda k, f: np.interp(k / 2, (0, 1, 2), f, left=-1, right=9), "k *:3"),
    (lambda y, x: (np.trapezoid(y, x), np.trapezoid(y, dx=0.5, axis=0)), "n:mn n:n"),
    (lambda a: (np.gradient(a), np.gradient(a, 0.5, axis=1)), "n:mn"),
    (
        lambda a, v: (np.convolve(a, v), np.convolve(a, v, "same"), np.convolve(a, v, "valid")),
        "w:m w:n",
    ),
    (lambda a, v: (np.correlate(a, v), np.correlate(a, v, "same")), "*:m i:n"),
    (lambda a: (np.unwrap(a * 1.0), np.unwrap(a, axis=0, period=2.5)), "n:mn"),
    (lambda k: (np.hanning(k), np.hamming(k), np.blackman(k), np.bartlett(k)), "k"),
    (lambda p, x: (np.polyval(p, x), np.vander(x, 3)), "w:3 n:n"),
]

ALGEBRA = [
    (lambda a, b: a @ b, "*:l2m3 *:13n"),
    (lambda a, b, v: (a @ b, a @ v, v @ a.mT, b.T @ a.mT), "w:lmn w:n2 w:n"),
    (lambda a, b: a @ b, "i:lmn i:2m2"),
    (lambda a, b: (np.dot(a, b), np.inner(a, a), np.vdot(b, b)), "w:2n w:mn2"),
    (lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, ((1,), (0,)))), "w:lmn w:mn"),
    (lambda a, b: (np.cross(a, b), np.cross(b, b + b), np.cross(a.T, a.T, axis=0)), "n:n3 n:3"),
    (lambda a, b: (np.einsum("ij,jk", a, b), np.einsum("ij,jk->kji", a, b)), "*:lm *:mn"),
    (lambda a, v: (np.einsum("...ii->...i", a), np.einsum("i,...ij,j", v, a, v)), "w:mnn w:n"),
    (lambda a, b: np.kron(a, b), "*:2n *:m"),
    (lambda a, b: np.linalg.solve(dominant(a), b), "w:lnn w:nm"),
    (lambda a, b: np.linalg.solve(dominant(a * 1.0), b), "w:nn i:n"),
    (lambda a, b: np.linalg.solve(a * 0, b), "w:mn w:l"),
    (lambda a: np.linalg.inv(dominant(a)), "w:nn"),
    (lambda a: np.linalg.inv(a[:, :1] * np.ones(3)), "w:33"),
    (lambda a: (np.linalg.det(dominant(a)), np.linalg.det(a * 0)), "w:m33"),
    (lambda a: tuple(np.linalg.slogdet(dominant(a))), "w:nn"),
    (
        lambda a: (np.linalg.cholesky(positive(a)), np.linalg.cholesky(positive(a), upper=True)),
        "w:mnn",
    ),
    (lambda a: rebuilt_from_eigenvectors(a.real), "w:mnn"),
    (lambda a: np.linalg.eigvalsh(a, "U"), "i:mn"),
    (lambda a: np.linalg.eigvalsh(a, "u"), "i:nn"),
    (lambda a: tuple(np.linalg.qr(a.real + 9 * np.eye(*a.shape[1:]))), "w:lmn"),
    (lambda a: tuple(np.linalg.qr(a + 9 * np.eye(*a.shape), "complete")), "i:mn"),
    (lambda a: np.linalg.qr(np.triu(a), mode="r"), "i:mn"),
    (lambda a: np.linalg.cholesky(-positive(a)), "w:nn"),
    (lambda a, k: np.linalg.matrix_power(dominant(a) / 200, k), "w:33 k"),
    (lambda a: (np.linalg.pinv(a.real, 1e-5), np.linalg.svdvals(a.real)), "w:mn"),
    (lambda a: np.linalg.matrix_rank(np.vstack((a, a))), "i:2n"),
    (lambda a, b: np.linalg.lstsq(a, b), "i:mn i:m"),
    (lambda a, k: (norm(a), norm(a, k), norm(a, np.inf), norm(a, -np.inf)), "*:4 k"),
    (lambda a: (norm(a, 1, 0), norm(a, axis=1, keepdims=True), norm(a, "fro")), "*:2n"),
    (lambda a: (norm(a, 1), norm(a, -np.inf), norm(a, 2), norm(a, "nuc", keepdims=True)), "i:23"),
]

# The number of parts, the rank or the order depends on the arguments.
COUNTED = [
    (lambda a, b: np.array([x.sum() for x in np.array_split(a, len(b))]), "i:n i:m"),
    (lambda a, i: np.concatenate(np.split(a, i, 1)[::-1], 1), "*:mn @n:l"),
    (lambda a: (np.stack(a, -1), np.hstack(a), np.dstack(a), np.column_stack(a)), "*:mn"),
    (lambda a, b: (a.squeeze(), np.squeeze(a[0] + b).T), "*:lmn *:n"),
    (lambda a: np.array([x[()] for x in np.nditer(a.swapaxes(0, 1)[::-1])]), "*:lmn"),
]

TRANSFORMS = [
    (lambda a, k: np.fft.fft(a, k, 0, "ortho"), "w:mn k"),
    (lambda a: np.fft.ifft(a), "w:2n"),
    (lambda a: np.fft.rfft(a, norm="forward"), "i:n"),
    (lambda a, k: np.fft.irfft(a, k), "w:n k"),
    (lambda a: np.fft.irfft(a, axis=0), "w:mn"),
    (lambda k: (np.fft.fftfreq(k), np.fft.fftfreq(k + 3, d=0.1)), "k"),
    (lambda k: np.fft.rfftfreq(k, 0.25), "k"),
    (lambda a: (np.fft.fftshift(a), np.fft.ifftshift(a, -1), np.fft.fftshift(a, [0])), "*:mn"),
    (lambda a: factors(a, True), "i:m2"),
    (lambda a: factors(np.vstack((a, a)), False), "i:1n"),
]

CALLS = [
    *SORTING,
    *JOINING,
    *PICKING,
    *SHAPES,
    *UFUNCS,
    *STATISTICS,
    *ALGEBRA,
    *COUNTED,
    *TRANSFORMS,
]
