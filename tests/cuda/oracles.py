import numpy as np


def normalise(x, weight):
    wide = x.astype(np.float64)
    return wide / np.sqrt((wide**2).sum(-1, keepdims=True) / max(x.shape[-1], 1) + 0.001) * weight


def pick(table, ids):
    return table[ids]


def total(x):
    return x.sum(dtype=np.float64)


def row_sums(x, start):
    return x.sum(1, dtype=np.float64) + (1 if start is None else start)
