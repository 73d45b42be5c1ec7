"""`replaces` takes the calls that the op can serve, and leaves every other one to torch."""

import onnx
import pytest
import torch
import torch.nn.functional as F
from support import write_specs
from torch_cases import Calling, dynamic_shapes, run

import opgen

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
ROUTES = ["export-dynamo", "export-torchscript", "registered-dynamo", "registered-torchscript", "table-dynamo"]
every_route = pytest.mark.parametrize("route", ROUTES)


def spec(name, replaces, compute, inputs="{x: 'float32[...]'}", output="float32[...]", more=""):
    return (
        f"name: {name}\ninputs: {inputs}\noutputs: {{y: '{output}'}}\ncompute: {compute}\n"
        f"torch: {{replaces: '{replaces}'}}\n{more}\n"
    )


SPECS = [
    spec("MyElu", "aten::elu", "y = where(x > 0, x, exp(x) - 1)"),
    spec(
        "Leaky",
        "aten::leaky_relu",
        "y = where(x > 0, x, x * negative_slope)",
        "{x: 'float32[N, D]'}",
        "float32[N, D]",
        "attributes: {negative_slope: {type: float, min: 0, max: 1}}",
    ),
    spec("Times", "aten::mul.Tensor", "y = a * b", "{a: 'float32[N]', b: 'float32[N]'}", "float32[N]"),
    spec("EvenTanh", "aten::tanh", "y = tanh(x)", "{x: 'float32[N]'}", "float32[N]", "require: [N % 2 == 0]"),
    spec("Total", "aten::sum", "y = sum(x, N)", "{x: 'int32[N]'}", "int32[]"),
    spec("Flat", "aten::t", "y = x", "{x: 'float32[...]'}"),
    spec("Shrinker", "aten::hardshrink", "y = where(abs(x) > 0.5, x, 0)"),
    spec("Piece", "aten::split.Tensor", "y = x"),
    spec("Composed", "composite::weighted", "y = x * (index(N) + 1)", "{x: 'float32[N]'}", "float32[N]"),
    spec("Absent", "not_installed::roi_pool", "y = x"),
    spec("Later", "defined_later::double", "y = 2 * x"),
    spec("Misspelt", "aten::relu.Tensor", "y = x"),
]


@pytest.fixture(scope="module")
def replacing(tmp_path_factory):
    return opgen.load(write_specs(tmp_path_factory.mktemp("replacing"), "replacing", "---\n".join(SPECS)), isa="native")


def exported(ops, route, function, tensors, path, axes=None):
    """The names of the package's nodes in the model, and a session of it."""
    way, _, exporter = route.partition("-")
    path, names = path / "model.onnx", [f"in{position}" for position in range(len(tensors))]
    options = {"dynamo": exporter == "dynamo", "input_names": names, "verbose": False}
    if axes and exporter == "dynamo":
        options["dynamic_shapes"] = dynamic_shapes(axes)
    elif axes:
        options["dynamic_axes"] = dict(zip(names, axes, strict=True))
    if way == "table":
        options["custom_translation_table"] = ops.torch.translation_table()
    if way == "registered":
        ops.torch.register_symbolics()
    try:
        (ops.torch.export if way == "export" else torch.onnx.export)(Calling(function), (tensors,), path, **options)
    finally:
        ops.torch.unregister_symbolics()
    return sorted(node.op_type for node in onnx.load(path).graph.node if node.domain), ops.session(path)


def assert_like_eager(session, function, tensors):
    torch.testing.assert_close([torch.tensor(each) for each in run(session, tensors)], list(function(*tensors)))


def values(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


@every_route
def test_each_call_gets_the_translation_that_can_serve_it(replacing, tmp_path, route):
    def calls(row, table, integers):
        served = F.elu(row), F.leaky_relu(table, 0.25), row * row.flip(0), row.tanh(), row.t()
        return (
            *served,
            F.elu(row, 0.5),  # Another argument.
            F.elu(row.half()).float() > 0,  # A dtype with no kernel.
            row * row.double(),  # Mixed dtypes.
            F.leaky_relu(row, 0.25),  # A rank.
            F.leaky_relu(table, 2.0),  # An attribute's value.
            row * 3.0,  # A number.
            row * row.size(0),  # A size.
            row * row[:1],  # Sizes that differ.
            row[:3].tanh(),  # A requirement.
            integers.sum(),  # The result's dtype.
            *row.split(2),  # A list of results.
            table.t(),  # The result's shape.
        )

    tensors = [values(4), values(2, 3), torch.arange(3, dtype=torch.int32)]
    names, session = exported(replacing, route, calls, tensors, tmp_path)
    assert names == ["EvenTanh", "Flat", "Leaky", "MyElu", "Times"]
    assert_like_eager(session, calls, tensors)


@every_route
def test_a_dynamic_size_is_served_only_if_all_its_values_are(replacing, tmp_path, route):
    def calls(a, b, table):
        return F.elu(a), a * b, a.tanh(), F.leaky_relu(table), F.hardshrink(table, 1.0), F.hardshrink(a.double())

    def tensors(size):
        return [values(size), values(size) + 1, values(size + 2, 3)]

    names, session = exported(replacing, route, calls, tensors(4), tmp_path, [{0: "n"}, {0: "n"}, {0: "m"}])
    assert names == ["Leaky", "MyElu", "Times"]
    assert_like_eager(session, calls, tensors(5))


@pytest.mark.parametrize("route", ROUTES[:4])
def test_an_op_that_torch_decomposes(replacing, tmp_path, route):
    def calls(x):
        return F.hardshrink(x), F.hardshrink(x, 1.0), F.hardshrink(x, 0.25)

    with pytest.warns(UserWarning, match="aten::hardshrink keeps torch's own translation, not Shrinker: .*`lambd`"):
        names, session = exported(replacing, route, calls, [values(9)], tmp_path)
    assert names == ["Shrinker"]
    assert_like_eager(session, calls, [values(9)])


def test_a_composite_op_with_a_constant_and_a_write(replacing, tmp_path):
    def calls(x):
        return torch.ops.composite.weighted(x), torch.ops.composite.weighted(x.double())

    with torch.library._scoped_library("composite", "FRAGMENT") as library:
        library.define("weighted(Tensor x) -> Tensor")
        library.impl("weighted", lambda x: x.clone().mul_(torch.tensor([1.0, 2, 3])), "CompositeImplicitAutograd")
        names, session = exported(replacing, "export-dynamo", calls, [values(3)], tmp_path)
        assert names == ["Composed"]
        assert_like_eager(session, calls, [values(3)])


def test_export_while_registered_falls_back_past_both_translations(replacing, tmp_path):
    def calls(x):
        return F.elu(x), F.elu(x, 0.5), F.hardshrink(x, 1.0)

    replacing.torch.register_symbolics()
    names, session = exported(replacing, "export-dynamo", calls, [values(9)], tmp_path)
    assert names == ["MyElu"]
    assert_like_eager(session, calls, [values(9)])


def test_scripted_calls(replacing, tmp_path):
    @torch.jit.script
    def calls(x):
        return F.elu(x) + 1, F.elu(x, 0.5), F.leaky_relu(x, 0.25)

    names, session = exported(replacing, "export-torchscript", calls, [values(9)], tmp_path)
    assert names == ["MyElu"]
    assert_like_eager(session, calls, [values(9)])


def test_a_misspelt_overload_is_a_warning(replacing):
    with pytest.warns(UserWarning, match="Misspelt replaces aten::relu.Tensor, .* its overloads are default"):
        replacing.torch.translation_table()


@pytest.mark.parametrize("route", ["registered-dynamo", "registered-torchscript"])
def test_a_library_may_be_imported_after_registering(replacing, tmp_path, route):
    replacing.torch.register_symbolics()
    with torch.library._scoped_library("defined_later", "FRAGMENT") as library:
        library.define("double(Tensor x) -> Tensor")
        library.impl("double", lambda x: 2 * x, "CompositeExplicitAutograd")
        assert exported(replacing, route, torch.ops.defined_later.double, [values(3)], tmp_path)[0] == ["Later"]
        with pytest.raises(RuntimeError, match="nor in torch's own way: Later: input 'x' must be float32"):
            exported(replacing, route, torch.ops.defined_later.double, [values(3).double()], tmp_path)
