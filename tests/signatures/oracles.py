import zlib

import ml_dtypes
import numpy as np


def quantize(x, scale, to):
    limits = (ml_dtypes.finfo if "float" in to.name else ml_dtypes.iinfo)(to)
    steps = np.round(x.astype(np.float32) / np.float32(scale))
    return np.abs(x).sum(-1), np.clip(steps, float(limits.min), float(limits.max))


def scale_float8(x, scale):
    return x * scale


def linear_of_int4(x, w, scales):
    return x @ (w * scales[..., None]).reshape(len(w), x.shape[1]).T


def rows_of_int4(table, zero, ids):
    return (table[ids].astype(int) - zero[ids, None] + np.arange(table.shape[1]) + 8) % 16 - 8


def split_rows(x, pieces):
    parts = np.split(x, [len(x) * k // pieces for k in range(1, pieces)])
    return np.array([len(each) for each in parts]), parts


def deal(x, hands):
    return [x[first::hands] for first in range(hands)]


def checksum(bytes):
    return np.array([zlib.crc32(bytes.tobytes()), zlib.adler32(bytes.tobytes())])
