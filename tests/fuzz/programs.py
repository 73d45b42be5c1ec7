"""A drawn program, and its text as a spec. Nothing here comes from opgen."""

from dataclasses import dataclass, field

import yaml

BATCH = "..."
OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|", "^", "<<", ">>")
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin")
ATTRIBUTES = {
    "K": {"type": "int", "min": 1},
    "axis": {"type": "int"},
    "alpha": {"type": "float", "default": 0.5},
    "count": {"type": "int", "default": 2},
    "flag": {"type": "bool", "default": False},
    "mode": {"type": "string", "default": "a", "choices": ["a", "b", "c"]},
    "pads": {"type": "ints", "default": [0, 1], "length": 2},
    "weights": {"type": "floats", "default": [1.0]},
}


def kind_of(dtype):
    return "float" if "float" in dtype else "int" if "int" in dtype else "bool"


@dataclass(eq=False)
class Value:
    op: str
    args: tuple
    kind: str
    axes: frozenset
    data: object = None
    """The text of a scalar or a test, a name, a dtype, or the axes that the operation acts on."""

    def __post_init__(self):
        self.loops = frozenset().union(*(arg.loops for arg in self.args))
        """Those within which it changes from step to step."""
        if self.op in ("step", "previous"):
            self.loops = frozenset([self.data[0], *self.data[0].around])
        if self.op in ("final", "history"):
            self.loops -= {self.data[0]}


@dataclass(eq=False)
class Loop:
    axis: str
    name: str
    around: tuple
    starts: list = field(default_factory=list)
    nexts: list = field(default_factory=list)
    records: list = field(default_factory=list)


@dataclass
class Tensor:
    name: str
    dtype: str
    stored: list
    """Each stored axis or group, as the axes of the math that it holds. A size of 1 holds none."""
    omittable: bool = False
    default: object = None
    marked: int | None = None
    """The position in `stored` that the attribute `axis` names."""

    @property
    def axes(self):
        return [axis for item in self.stored for axis in item]


@dataclass
class Program:
    seed: int
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    results: list = field(default_factory=list)
    groups: list = field(default_factory=list)
    dims: dict = field(default_factory=dict)
    attributes: set = field(default_factory=set)
    variable: str | None = None
    """The dtype that is written as the type variable T."""
    has_tiles: bool = False
    """Its sizes are drawn around those of tiles and blocks."""
    has_functions: bool = False
    """Some of its lines are written as calls of a `def`."""
    short_axes: set = field(default_factory=set)

    @property
    def function(self):
        return f"fuzz{self.seed}"

    @property
    def float_type(self):
        casts = [value.data for value in reachable(self.results) if value.op == "cast"]
        dtypes = [*casts, *(tensor.dtype for tensor in self.inputs + self.outputs)]
        return "float64" if "float64" in dtypes else "float32"

    def spec(self):
        from fuzz.writing import compute_lines

        document = {
            "name": f"Fuzz{self.seed}",
            "domain": "test.fuzz",
            "types": {"T": [self.variable]} if self.variable else None,
            "inputs": {tensor.name: self._declaration(tensor) for tensor in self.inputs},
            "attributes": {name: ATTRIBUTES[name] for name in sorted(self.attributes)},
            "dims": self.dims,
            "outputs": {tensor.name: self._declaration(tensor) for tensor in self.outputs},
        }
        text = yaml.safe_dump({key: value for key, value in document.items() if value}, sort_keys=False)
        return text + "compute: |\n" + "".join(f"  {line}\n" for line in compute_lines(self))

    def dtype_text(self, dtype):
        return "T" if dtype == self.variable else dtype

    def _declaration(self, tensor):
        items = [
            "*" * (bool(item) and item[0] in self.groups) + ("*".join(item) or "1") + "@axis" * (at == tensor.marked)
            for at, item in enumerate(tensor.stored)
        ]
        text = f"{self.dtype_text(tensor.dtype)}[{', '.join(items)}]"
        if not tensor.omittable:
            return text
        return {"type": text, **({"optional": True} if tensor.default is None else {"default": tensor.default})}


def reachable(roots, children=lambda value: value.args):
    """Arguments before their users."""
    found = {}

    def visit(value):
        if value not in found:
            for child in children(value):
                visit(child)
            found[value] = None

    for root in roots:
        visit(root)
    return list(found)
