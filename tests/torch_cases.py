"""A call of each catalogue op that has a torch form, at any sizes, and modules that make several such calls."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
import torch

from opgen.verify.subject import session_options

SIZES = {"b": 3, "n": 5}
OTHER_SIZES = {"b": 2, "n": 9}


@dataclass
class Case:
    """In `shapes`, a name is a size that varies, and None omits the input."""

    shapes: list
    attributes: dict = field(default_factory=dict)
    prepare: object = None

    def inputs(self, sizes=SIZES, dtype=torch.float32):
        random = torch.Generator().manual_seed(0)
        tensors = [
            None if shape is None else torch.randn([sizes.get(each, each) for each in shape], generator=random)
            for shape in self.shapes
        ]
        tensors = self.prepare(*tensors) if self.prepare else tensors
        return [each.to(dtype) if each is not None and each.is_floating_point() else each for each in tensors]


def _ids(noise, count):
    return (noise.abs() * 1000).long() % count


def _boxes(noise):
    return torch.cat([noise[:, :2], noise[:, :2] + 2 + noise[:, 2:].abs()], 1)


def _levels(value, shapes, starts, locations, weights):
    return value, torch.tensor([[2, 3], [1, 2]]), torch.tensor([0, 6]), locations.sigmoid(), weights


COMPUTE = {
    "pie": Case([("b", "n")]),
    "gelu": Case([("b", "n"), ("n",)], {"approximate": "tanh"}),
    "swi_glu": Case([("b", "n", 6)]),
    "rms_norm": Case([("b", "n"), ("n",)], {"epsilon": 0.25}),
    "add_layer_norm": Case([("b", "n", 4), ("n", 4), (4,), (4,)]),
    "layer_norm2d": Case([("b", 3, "n", 2), (3,)]),
    "group_norm_silu": Case([("b", 4, "n"), (4,), (4,)], {"groups": 2}),
    "causal_softmax": Case([("b", "n", "n")], {"scale": 0.5}),
    "softmax_grad": Case([("b", "n", 2), ("b", "n", 2)], {"axis": -2}),
    "rotary": Case([("b", "n", 4), ("n", 2), ("n", 2)]),
    "snake": Case([("b", 2, "n"), (2,)]),
    "block_quantize": Case([("b", "n", 8)], {"block_size": 4}),
    "pairwise_distance": Case([("b", 3), ("n", 3)]),
    "box_iou": Case([("b", 4), ("n", 4)], prepare=lambda a, b: (_boxes(a), _boxes(b + 0.1))),
    "embedding_bag": Case(
        [(7, 2), ("b", "n"), ("b", "n")], {"mode": "mean"}, lambda table, ids, weights: (table, _ids(ids, 7), weights)
    ),
    "deformable_attention": Case(
        [("b", 8, 1, 2), (2, 2), (2,), ("b", "n", 1, 2, 1, 2), ("b", "n", 1, 2, 1)], prepare=_levels
    ),
    "selective_scan": Case(
        [("b", "n", 2), ("b", "n", 2), (2, 3), ("b", "n", 3), ("b", "n", 3), None, ("b", 2, 3)],
        prepare=lambda u, delta, A, *rest: (u, delta.sigmoid(), -A.abs(), *rest),
    ),
    "top_k_routing": Case([("b", "n", 4)], {"k": 3}),
    "graph_conv": Case([(4, "b"), ("n",), ("n",), ("n",)], prepare=lambda x, a, b, w: (x, _ids(a, 4), _ids(b, 4), w)),
    "gated_delta_rule": Case(
        [*[("b", "n", 1, 2)] * 2, ("b", "n", 1, 3), *[("b", "n", 1)] * 2, ("b", 1, 2, 3)],
        prepare=lambda q, k, v, decay, beta, state: (q, k.tanh() / 2, v, -decay.abs(), beta.sigmoid(), state),
    ),
    "sinkhorn": Case([("b", "n", 3)], {"rounds": 2}),
    "roi_align_rotated": Case(
        [(2, "b", 4, 5), ("n", 5), ("n",)],
        {"height": 2, "width": 1},
        lambda x, boxes, images: (x, boxes.abs() + 1, _ids(images, 2)),
    ),
    "deformable_conv": Case([("b", 2, 3, 2), ("n", 2, 2, 2), ("b", 8, 2, 1), ("n",), ("b", 4, 2, 1)]),
    "causal_conv1d": Case([("b", 2, "n"), (2, 3), (2,)], {"activation": "silu"}),
    "segment_sum_grad": Case([(4, "b"), ("n",)], prepare=lambda sums, ids: (sums, _ids(ids, 4))),
    "grouped_attention": Case(
        [("b", 4, "n", 2), ("b", 2, 6, 2), ("b", 2, 6, 3), ("b", 1, "n", 6), ("b",)],
        {"causal": True},
        lambda *tensors: (*tensors[:4], _ids(tensors[4], 7)),
    ),
    "add_rms_norm": Case([("b", "n", 4), ("n", 4), (4,)]),
    "silu_mul": Case([("b", "n"), ("b", "n")]),
    "batched_rotary": Case([("b", 2, "n", 4), ("b", "n", 4), ("b", "n", 4)]),
    "cross_entropy": Case([("b", "n", 3), ("b", "n")], {"ignore_index": 1}, lambda x, ids: (x, _ids(ids, 3))),
    "linear_cross_entropy": Case([("n", "b"), (3, "b"), ("n",)], prepare=lambda x, w, ids: (x, w, _ids(ids, 3))),
}
CPP = {
    "search_sorted": Case([("b", "n"), ("b", 4)], {"right": True}, lambda rows, values: (rows.sort().values, values)),
    "nms_rotated": Case([("n", 5), ("n",)], {"iou_threshold": 0.1}, lambda boxes, scores: (boxes.abs() + 1, scores)),
    "farthest_point_sampling": Case([("b", "n", 3)], {"samples": 2}),
    "segment_sum": Case([("n", "b"), ("n",)], prepare=lambda data, ids: (data, _ids(ids, len(ids)))),
}
CASES = COMPUTE | CPP


def allow_dynamic_outputs(test):
    """Later releases of torch.compile do so by themselves under `fullgraph`."""
    is_old = torch.__version__ < "2.10"
    return torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)(test) if is_old else test


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


class Calls(torch.nn.Module):
    """Takes the inputs of all its cases as one list, and returns all their outputs."""

    def __init__(self, ops, cases):
        super().__init__()
        self.calls = [(getattr(ops.torch, name), case.shapes, case.attributes) for name, case in cases.items()]
        self.cases = cases
        self.shapes = [shape for case in cases.values() for shape in case.shapes if shape is not None]
        self.eval()

    def inputs(self, sizes=SIZES):
        return [tensor for case in self.cases.values() for tensor in case.inputs(sizes) if tensor is not None]

    def dynamic_axes(self):
        return [{axis: size for axis, size in enumerate(shape) if isinstance(size, str)} for shape in self.shapes]

    def forward(self, tensors):
        remaining, outputs = list(tensors), []
        for function, shapes, attributes in self.calls:
            inputs = [None if shape is None else remaining.pop(0) for shape in shapes]
            outputs += as_tuple(function(*inputs, **attributes))
        return tuple(outputs)


class Calling(torch.nn.Module):
    """A function of one list of tensors, as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, tensors):
        return self.function(*tensors)


def dynamic_shapes(axes):
    dims = {name: torch.export.Dim(name) for each in axes for name in each.values()}
    return ([{axis: dims[name] for axis, name in each.items()} for each in axes],)


def export(ops, module, tensors, path, dynamo, axes=None, **options):
    """The model of a module that takes one list of tensors. `axes` names the dynamic axes of each."""
    names = [f"in{position}" for position in range(len(tensors))]
    if axes and dynamo:
        options["dynamic_shapes"] = dynamic_shapes(axes)
    elif axes:
        options["dynamic_axes"] = dict(zip(names, axes, strict=True))
    ops.torch.export(module, (list(tensors),), path, dynamo=dynamo, input_names=names, **options)
    return onnx.load(path)


def plain_session(model):
    """Without any library of ops."""
    return onnxruntime.InferenceSession(model.SerializeToString(), session_options())


def run(session, tensors):
    feed = {each.name: tensor.detach().numpy() for each, tensor in zip(session.get_inputs(), tensors, strict=True)}
    return session.run(None, feed)


def assert_equal(arrays, tensors):
    for array, tensor in zip(arrays, as_tuple(tensors), strict=True):
        np.testing.assert_array_equal(array, tensor.detach().numpy(), strict=True)


def dims_of(value):
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in value.type.tensor_type.shape.dim]
