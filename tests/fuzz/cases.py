"""Draws calls of a program: sizes, attributes, data and omissions."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from fuzz.programs import BATCH, kind_of, reachable

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7]
LONG_SIZES = [8, 9, 15, 16, 17, 23, 31, 32, 33, 40, 47, 63, 64, 65, 70, 97, 129, 150, 261]
# Around each tile, panel and block of a product or a window.
TILE_SIZES = [size + step for size in (4, 7, 8, 14, 16, 24, 32, 48, 64, 96, 128, 256, 384, 512) for step in (-1, 0, 1)]
HUGE_SIZES = [1, 3, 19, 64, 130, 515, 2100, 9001, 70001, 300007]
MOST_ELEMENTS = {"huge": 700_000, "tiles": 3000, "hostile tiles": 3000}
USUAL_ELEMENTS = 900


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@dataclass
class Case:
    sizes: dict
    groups: dict
    """The shape of each group, and of `...` after broadcasting."""
    attributes: dict
    inputs: list
    """None for an omitted one."""
    wanted: list
    is_huge: bool
    """Big enough for any build to share between threads, and too big to interpret whole."""

    def shape(self, tensor, batch=None):
        groups = self.groups if batch is None else {**self.groups, BATCH: batch}
        return tuple(
            size
            for item in tensor.stored
            for size in (groups[item[0]] if item and item[0] in groups else [math.prod(map(self.sizes.get, item))])
        )

    def __str__(self):
        shapes = [None if array is None else array.shape for array in self.inputs]
        return f"input shapes {shapes}, attributes {self.attributes}, outputs wanted {self.wanted}"


def draw_cases(program):
    rng = np.random.default_rng(program.seed)
    styles = ["small", "long", "long", "long", "hostile", "empty"] + ["huge"] * (program.seed % 8 == 0)
    if program.has_tiles:
        styles = ["small", "long", "tiles", "tiles", "hostile", "hostile tiles", "empty", "huge"]
    return [_draw_case(program, rng, style) for style in styles]


def _pick(rng, items):
    return items[rng.integers(len(items))]


def _draw_sizes(program, rng, style, axes):
    choices = {"small": SMALL_SIZES, "huge": HUGE_SIZES, "empty": [0, 0, 0, 1, 2, 3, 9]}
    sizes, groups = {}, {}
    for axis in axes:
        pool = choices.get(style) or _pick(rng, [SMALL_SIZES, LONG_SIZES, LONG_SIZES])
        if style.endswith("tiles"):
            pool = _pick(rng, [SMALL_SIZES, TILE_SIZES])
        if axis in program.short_axes and style != "empty":
            pool = SMALL_SIZES
        if axis in (BATCH, *program.groups):
            groups[axis] = [_pick(rng, _pick(rng, [pool, SMALL_SIZES])) for _ in range(_pick(rng, [0, 1, 1, 2, 2, 3]))]
        sizes[axis] = math.prod(groups[axis]) if axis in groups else int(axis) if axis.isdigit() else _pick(rng, pool)
    sizes["K"] = max(sizes.get("K", 1), 1)
    for name, formula in program.dims.items():
        sizes[name] = eval(formula, {"minimum": min, "maximum": max, **sizes})
    return sizes, groups


def _draw_case(program, rng, style):
    values = reachable(program.results)
    spans = [[*value.axes, *(loop.axis for loop in value.loops)] for value in values]
    spans += [
        [*value.axes, *value.data[0], *(loop.axis for loop in value.loops)]
        for value in values
        if value.op.startswith("scatter")
    ]
    spans += [[*value.axes, value.data[0].axis] for value in values if value.op == "final"]
    spans += [tensor.axes for tensor in program.inputs + program.outputs]
    axes = sorted({axis for span in spans for axis in span} | {"K"} & program.attributes)

    def volume(drawn):
        return max(math.prod(max(drawn[0][axis], 1) for axis in span) for span in spans)

    most, fitting = MOST_ELEMENTS.get(style, USUAL_ELEMENTS), []
    while len(fitting) < (8 if style == "huge" else 1):
        if volume(drawn := _draw_sizes(program, rng, style, axes)) <= most:
            fitting.append(drawn)
        most += 1
    sizes, groups = max(fitting, key=volume)
    attributes = {
        "K": sizes["K"],
        "alpha": _pick(rng, [0.5, -2.0, 0.0, 0.3, 1.0]),
        "count": _pick(rng, [0, 1, 2, 2, 3, -1]),
        "flag": _pick(rng, [True, False]),
        "mode": _pick(rng, "abc"),
        "pads": [_pick(rng, [0, 1, 2]), _pick(rng, [1, 2, 3])],
        "weights": [step % 7 / 4 - 0.5 for step in range(_pick(rng, [3, 300, 300]))],
    }
    wanted = [not tensor.omittable or rng.random() < 0.5 for tensor in program.outputs]
    case = Case(sizes, groups, attributes, [], wanted, style == "huge")
    if "axis" in program.attributes:
        position, rank = len(groups["P"]), len(case.shape(program.inputs[0]))
        attributes["axis"] = position - rank if position < rank and rng.random() < 0.5 else position
    case.attributes = {name: attributes[name] for name in sorted(program.attributes)}

    batches = []
    for tensor in program.inputs:
        if tensor.omittable and rng.random() < 0.5:
            case.inputs.append(None)
            continue
        batch = groups.get(BATCH, [])
        if batches and rng.random() < 0.6 or rng.random() < 0.15:
            batch = [_pick(rng, [size, size, 1]) for size in batch[_pick(rng, [0, 0, 1, 2]) :]]
        batches += [batch] * (BATCH in tensor.axes)
        case.inputs.append(_draw_data(rng, tensor.dtype, case.shape(tensor, batch), style))
    if batches:
        groups[BATCH] = list(np.broadcast_shapes(*batches))
        sizes[BATCH] = math.prod(groups[BATCH])
    return case


def _draw_data(rng, dtype, shape, style):
    """Floats are mostly quarters, whose sums and products are exact, so that ties and thresholds can be compared."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < _pick(rng, [0.05, 0.5, 0.5, 0.95]))
    if kind_of(dtype) == "float":
        data = rng.integers(-12, 13, shape) / 4 if rng.random() < 0.7 else rng.normal(size=shape)
        extremes = [np.nan, np.inf, -np.inf, -0.0, 300.5, -4e4, *([] if dtype == "float16" else [1e30, -1e19, 2.0**31])]
    else:
        limits = np.iinfo(dtype)
        data = rng.integers(max(limits.min, _pick(rng, [-4, 0, 1])), _pick(rng, [3, 9, 40]), shape)
        extremes = [limits.min, limits.max, limits.max - 1, limits.max // 2 + 1, max(limits.min, -1), 0]
    if style.startswith("hostile"):
        data = np.where(
            rng.random(shape) < _pick(rng, [0.02, 0.2] if style == "hostile" else [0, 0.005, 0.02]),
            rng.choice(extremes, shape),
            data,
        )
    return np.asarray(data).astype(numpy_dtype(dtype))
