"""Random ONNX graphs, with dynamic axes, broadcasting, shape arithmetic, and sizes of 0 and 1."""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fusing.batches import Case, plain_session

END = 2**63 - 1
SYMBOLS = ("n", "m", "k")


class Value(NamedTuple):
    name: str
    shape: tuple
    """Numbers, and texts that are equal for equal sizes."""


def static(size):
    return isinstance(size, int)


class Drawing:
    def __init__(self, seed):
        self.rng, self.nodes, self.weights, self.inputs = random.Random(seed), [], [], []
        self.opset, self.numbers = self.rng.choice([11, 12, 13, 17, 18, 21, 23]), np.random.default_rng(seed)
        self.values = [self.input([self.size() for _ in range(self.rng.randint(1, 4))])]

    def size(self):
        return self.rng.choice([*SYMBOLS[:2], *SYMBOLS[:2], 1, 2, 3, 4, 6, 8, 17])

    def data(self, shape):
        return (self.numbers.integers(-12, 13, shape) / 8).astype(np.float32)

    def constant(self, value, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def input(self, shape):
        if all(map(static, shape)) and self.inputs and self.rng.random() < 0.6:
            return Value(self.constant(self.data(shape), np.float32), tuple(shape))
        shape = [size if static(size) or size in SYMBOLS else 1 for size in shape]
        self.inputs.append(Value(f"x{len(self.inputs)}", tuple(shape)))
        return self.inputs[-1]

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, [getattr(each, "name", each) for each in inputs], names, **attributes))
        return names[0] if outputs == 1 else names

    def with_axes(self, op, x, axes, since, **attributes):
        if self.opset >= since:
            return self.node(op, x, self.constant(axes), **attributes)
        return self.node(op, x, axes=axes, **attributes)

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def either_end(self, x, axis):
        return axis - self.rng.choice([0, len(x.shape)])

    def size_of(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.constant([axis]))

    def partner(self, x):
        """Something that broadcasts to it."""
        alike = [each for each in self.values if each.shape == x.shape[len(x.shape) - len(each.shape) :]]
        if self.rng.random() < 0.5:
            return self.rng.choice(alike or [x])
        shape = [size if self.rng.random() < 0.7 else 1 for size in x.shape[self.rng.randint(0, len(x.shape)) :]]
        # A size of its own, which the graph cannot prove to be equal.
        return self.input(["k" if size == "n" and self.rng.random() < 0.2 else size for size in shape])

    def unary(self, x):
        ops = "Abs Neg Relu Tanh Sigmoid Erf Sin Softplus Softsign Elu Selu LeakyRelu HardSigmoid Identity".split()
        return Value(self.node(self.rng.choice(ops), x), x.shape)

    def binary(self, x):
        pair = self.rng.sample([x, self.partner(x)], 2)
        return Value(self.node(self.rng.choice(["Add", "Sub", "Mul", "Max", "Min"]), *pair), x.shape)

    def choose(self, x):
        test = self.node(self.rng.choice(["Less", "Greater"]), self.partner(x), self.constant(0.3, np.float32))
        if self.rng.random() < 0.4:
            return Value(self.node("Mul", x, self.node("Cast", test, to=TensorProto.FLOAT)), x.shape)
        return Value(self.node("Where", test, x, self.partner(x)), x.shape)

    def reduce(self, x):
        op = self.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare"])
        axes, keeps = sorted({self.axis(x), self.axis(x)}), self.rng.random() < 0.6 or len(x.shape) < 3
        shape = tuple(1 if at in axes else size for at, size in enumerate(x.shape) if keeps or at not in axes)
        # The runtime's mean and extremes of nothing are not the standard's.
        op = op if all(static(x.shape[at]) for at in axes) else "ReduceSum"
        return Value(self.with_axes(op, x, axes, 13 if op == "ReduceSum" else 18, keepdims=int(keeps)), shape)

    def normalise(self, x):
        if self.opset >= 17 and static(x.shape[-1]) and self.rng.random() < 0.5:
            weights = (self.input(x.shape[-1:]) for _ in range(2))
            return Value(self.node("LayerNormalization", x, *weights, epsilon=0.125), x.shape)
        op = self.rng.choice(["Softmax", "LogSoftmax"])
        return Value(self.node(op, x, axis=self.either_end(x, self.axis(x))), x.shape)

    def transpose(self, x):
        order = self.rng.sample(range(len(x.shape)), len(x.shape))
        return Value(self.node("Transpose", x, perm=order), tuple(x.shape[at] for at in order))

    def reshape(self, x):
        at = self.axis(x)
        sizes, shape = [self.size_of(x, each) for each in range(len(x.shape))], list(x.shape)
        if static(size := shape[at]) and size % 2 == 0 and len(shape) < 5:
            shape[at : at + 1] = pair = self.rng.sample([2, size // 2], 2)
            sizes[at : at + 1] = [self.constant([each]) for each in pair]
        elif at:
            pair = shape[at - 1 : at + 1]
            shape[at - 1 : at + 1] = [math.prod(pair) if all(map(static, pair)) else f"({pair[0]}*{pair[1]})"]
            merged = self.node("Mul", *sizes[at - 1 : at + 1])
            sizes[at - 1 : at + 1] = [merged if self.rng.random() < 0.5 else self.constant([-1])]
        zeros = {"allowzero": 1} if self.opset >= 14 else {}
        return Value(self.node("Reshape", x, self.node("Concat", *sizes, axis=0), **zeros), tuple(shape))

    def unit_axis(self, x):
        if 1 in x.shape and len(x.shape) > 1:
            at = x.shape.index(1)
            return Value(self.with_axes("Squeeze", x, [at], 13), x.shape[:at] + x.shape[at + 1 :])
        at = self.rng.randint(0, len(x.shape))
        return Value(self.with_axes("Unsqueeze", x, [at], 13), (*x.shape[:at], 1, *x.shape[at:]))

    def along(self, x, name, at, *sizes):
        return Value(name, (*x.shape[:at], *sizes, *x.shape[at + 1 :]))

    def repeat(self, x):
        at, other = self.axis(x), self.inputs[0]
        counts = [self.constant([1])] * len(x.shape)
        if x.shape[at] == 1:
            counts[at] = self.size_of(other, 0)
            return self.along(x, self.node("Expand", x, self.node("Concat", *counts, axis=0)), at, other.shape[0])
        counts[at] = self.constant([2])
        size = 2 * x.shape[at] if static(x.shape[at]) else f"(2*{x.shape[at]})"
        return self.along(x, self.node("Tile", x, self.node("Concat", *counts, axis=0)), at, size)

    def slice(self, x):
        at = self.axis(x)
        start, end, step = self.rng.choice(
            [(1, END, 1), (0, -1, 1), (0, END, 2), (1, END, 2), (-2, END, 1), (0, 2, 1), (-1, -END, -1), (2, 4, 1)]
        )
        size = len(range(x.shape[at])[start:end:step]) if static(x.shape[at]) else f"{x.shape[at]}[{start, end, step}]"
        return self.along(x, self.node("Slice", x, *(self.constant([it]) for it in (start, end, at, step))), at, size)

    def split(self, x):
        at = self.axis(x)
        if not static(size := x.shape[at]) or size < 2:
            return x
        first = self.rng.choice([size // 2, 1])
        lengths = [first, size - first]
        given = ([self.constant(lengths)], {}) if self.opset >= 13 else ([], {"split": lengths})
        names = self.node("Split", x, *given[0], outputs=2, axis=at, **given[1])
        self.values.append(self.along(x, names[0], at, first))
        return self.along(x, names[1], at, size - first)

    def concatenate(self, x):
        at = self.axis(x)
        rest = x.shape[:at], x.shape[at + 1 :]
        alike = [it for it in self.values if (it.shape[:at], it.shape[at + 1 :]) == rest and len(it.shape) > at]
        parts = self.rng.sample([x, *self.rng.choices(alike, k=2)], self.rng.randint(2, 3))
        sizes = [each.shape[at] for each in parts]
        size = sum(sizes) if all(map(static, sizes)) else f"sum{sizes}"
        return self.along(x, self.node("Concat", *parts, axis=self.either_end(x, at)), at, size)

    def pad(self, x):
        at, pads = self.axis(x), [0] * 2 * len(x.shape)
        pads[at :: len(x.shape)] = ends = self.rng.randint(0, 2), self.rng.randint(0, 2)
        is_long = static(x.shape[at]) and x.shape[at] > 2
        mode = self.rng.choice(["constant", "edge", "reflect"]) if is_long else "constant"
        name = self.node("Pad", x, self.constant(pads), self.constant(0.5, np.float32), mode=mode)
        return self.along(x, name, at, x.shape[at] + sum(ends) if static(x.shape[at]) else f"({x.shape[at]}+{ends})")

    def gather(self, x):
        at = self.axis(x)
        size = x.shape[at] if static(x.shape[at]) and x.shape[at] else 1
        indices = self.numbers.integers(-size, size, self.rng.choice([(3,), (2, 2), (1,), ()][: 2 + len(x.shape)]))
        return self.along(x, self.node("Gather", x, self.constant(indices), axis=at), at, *indices.shape)

    def product(self, x):
        if len(x.shape) < 2:
            return x
        if self.rng.random() < 0.4 or not (static(x.shape[-1]) or x.shape[-1] in SYMBOLS):
            order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
            return Value(self.node("MatMul", x, self.node("Transpose", x, perm=order)), (*x.shape[:-1], x.shape[-2]))
        w = self.input([x.shape[-1], self.size()])
        shape = (*x.shape[:-1], w.shape[1])
        if len(x.shape) == 2 and self.rng.random() < 0.5:
            return Value(self.node("Gemm", x, w, self.input(shape[1:]), alpha=0.5, beta=2.0), shape)
        if self.opset >= 12 and self.rng.random() < 0.3:
            return Value(self.node("Einsum", x, w, equation="...ij,jk->...ik"), shape)
        return Value(self.node("MatMul", x, w), shape)

    def window(self, x):
        if not 3 <= len(x.shape) <= 4 or not static(x.shape[1]):
            return x
        rank, taps, stride = len(x.shape) - 2, self.rng.choice([2, 3]), self.rng.choice([1, 2])
        options = {"kernel_shape": [taps] * rank, "strides": [stride] * rank, "pads": [1] * 2 * rank}
        steps = [(it + 2 - taps) // stride + 1 if static(it) else f"{it}/{taps, stride}" for it in x.shape[2:]]
        if (op := self.rng.choice(["Conv", "MaxPool", "AveragePool"])) == "Conv":
            filters = self.input([x.shape[1], 1, *[taps] * rank])
            return Value(self.node(op, x, filters, group=x.shape[1], **options), (*x.shape[:2], *steps))
        options |= {"count_include_pad": self.rng.randint(0, 1)} if op == "AveragePool" else {}
        return Value(self.node(op, x, **options), (*x.shape[:2], *steps))

    def resize(self, x):
        if len(x.shape) != 4:
            return x
        mode = self.rng.choice(["nearest", "linear"])
        coordinates = self.rng.choice(["half_pixel", "asymmetric", "align_corners"])
        inputs = self.constant([], np.float32), self.constant([1, 1, 2, 2], np.float32)
        name = self.node("Resize", x, *inputs, mode=mode, coordinate_transformation_mode=coordinates)
        return Value(name, (*x.shape[:2], *(2 * it if static(it) else f"(2*{it})" for it in x.shape[2:])))

    def model(self):
        steps = [self.unary, self.binary, self.binary, self.binary, self.choose, self.reduce, self.normalise]
        steps += [self.transpose, self.reshape, self.reshape, self.unit_axis, self.repeat, self.slice, self.split]
        steps += [self.concatenate, self.pad, self.gather, self.product, self.window, self.resize]
        for _ in range(self.rng.randint(3, 9)):
            made = self.rng.choice(steps)(self.rng.choice(self.values[-2:]))
            self.values += [made] if 0 < len(made.shape) < 6 and 0 not in made.shape else []
        last = self.unary(self.values[-1])
        outputs = dict.fromkeys(
            [last.name, *(it.name for it in self.values if it.name[0] == "t" and self.rng.random() < 0.2)]
        )
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in self.inputs],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.weights,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def feed(self, *sizes):
        named = dict(zip(SYMBOLS, sizes, strict=True))
        return {name: self.data([named.get(size, size) for size in shape]) for name, shape in self.inputs}


def random_case(seed):
    """The first feed is the one that it is fused for. None if the runtime refuses that."""
    drawing = Drawing(seed)
    model, first = drawing.model(), drawing.rng.choice([(3, 5, 3), (4, 4, 4), (1, 1, 1), (1, 6, 1)])
    session, expected, feeds = plain_session(model), {}, []
    for sizes in [first, (2, 19, 2), (1, 2, 1), (5, 1, 5), (0, 3, 0), (3, 0, 3), (3, 2, 1), (1, 2, 4)]:
        try:
            results = session.run(None, feed := drawing.feed(*sizes))
        except Exception:
            if not feeds:
                return None
            continue
        expected[id(feed)] = results
        feeds.append(feed)

    def judge(feed, results):
        for ours, theirs in zip(results, expected[id(feed)], strict=True):
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-4, 2e-5 * scale, equal_nan=True):
                return f"it gives {ours.shape} {ours.flat[:6]}, not {theirs.shape} {theirs.flat[:6]}"
        return None

    return Case(f"graph {seed}", model, feeds, judge)
