"""Reads one YAML document into an `Op`, reporting as many of its faults as it can."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from opgen.errors import Fault, Report, Span, suggest
from opgen.runtime.python.model.dtypes import NARROW
from opgen.runtime.python.model.package import RUNTIME_DOMAINS
from opgen.runtime.python.sessions.mistaken_names import MISTAKEN_NAMES
from opgen.runtime.python.shapes.rule import MOST_PARTS
from opgen.spec import limits, values
from opgen.spec.attributes import Types, read_attribute, read_element
from opgen.spec.dtypes import DTYPES, DType, find_dtype, read_dtype
from opgen.spec.examples import read_example
from opgen.spec.formulas import FormulaReader, constant_of
from opgen.spec.headers import read_headers
from opgen.spec.keys import OP_KEYS, TENSOR_KEYS, TORCH_KEYS
from opgen.spec.model import ELLIPSIS, Attribute, Axis, Dim, Formula, Group, Header, Op, Reference, Tensor
from opgen.spec.names import Namespace, check_identifier
from opgen.spec.shape_plan import plan_shapes
from opgen.spec.source import Text
from opgen.spec.syntax import AlreadyReported
from opgen.spec.tensor_types import TypeText
from opgen.spec.yaml_tree import Mapping, Node, Scalar, Sequence

Result = TypeVar("Result")
Form = Literal["compute", "cpp", "external"]
NEWEST_OPSET = 1000


def read_domain(node: Node) -> str:
    domain = values.scalar(node, "`domain`").value
    if not domain or (domain.startswith("ai.onnx") and domain != "ai.onnx.contrib"):
        message = f"the domain `{domain}` belongs to ONNX" if domain else "the default domain belongs to ONNX"
        raise Fault(message, node.span, "use one of your own, such as `com.example`")
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}", domain):
        raise Fault(f"`{domain}` cannot be a domain", node.span, "use letters, digits, `.`, `_` and `-`")
    return domain


class OpReader:
    def __init__(self, document: Node, file: Path, root: Path, default_domain: str | None, report: Report) -> None:
        if isinstance(document, Sequence):
            raise values.wrong(document, "an op", "a mapping", "put a line of `---` between two ops")
        self.body = values.fields(document, "an op", OP_KEYS, report)
        self.file, self.root, self.default_domain, self.report = file, root, default_domain, report
        self.names = Namespace()
        self.broken: set[str] = set()
        self.size_places: dict[str, Span] = {}
        self.ranges: dict[str, Node] = {}
        self.counts: dict[str, Node] = {}

    def read(self) -> Op:
        # These come first, since a section that cannot be read at all ends the reading of this op.
        name, domain = self._attempt(self._name, ""), self._attempt(self._domain, "")
        version = self._attempt(lambda: self._version(domain), 1)
        self.form = self._form()
        self._warn_of_name(name, domain)
        self.types = self._declarations("types", "a type variable", self._type_variable)
        variables: Types = {**dict.fromkeys(sorted(self.broken)), **self.types}
        self.attributes = self._declarations(
            "attributes", "an attribute", lambda key, node: read_attribute(key, node, self.form, variables, self.report)
        )
        inputs = self._declarations("inputs", "an input", lambda key, node: self._tensor(key, node, "input"))
        outputs = self._declarations("outputs", "an output", lambda key, node: self._tensor(key, node, "output"))
        dims = self._dims()
        body = self.body.get(self.form)
        in_torch = self._attempt(self._torch_fields, None)
        replaced, backward = (in_torch.get(key) if in_torch else None for key in ("replaces", "backward"))
        headers, sources = self._attempt(self._files, None) or ((), ())
        prepare = self._attempt(self._prepare, None)
        op = Op(
            name=name,
            domain=domain,
            version=version,
            doc=self._attempt(lambda: values.doc(self.body.get("doc")), ""),
            form=self.form,
            body=self._attempt(lambda: values.scalar(body, f"`{self.form}`").text if body else None, None),
            types=self.types,
            inputs=tuple(self._with_range(tensor) for tensor in inputs.values()),
            outputs=tuple(self._with_count(self._with_range(tensor)) for tensor in outputs.values()),
            attributes=tuple(self.attributes.values()),
            dims=dims,
            requires=self._attempt(self._requires, ()),
            headers=headers,
            sources=sources,
            prepare=prepare,
            cuda=self._attempt(lambda: self._cuda([*inputs.values(), *outputs.values()]), None),
            has_state=prepare is not None,
            examples=(),
            reference=self._attempt(self._reference, None),
            replaces=self._attempt(lambda: self._replaces(replaced), ()),
            backward=self._attempt(lambda: values.text(backward, "`backward`") if backward else None, None),
            backward_span=backward.span if backward else None,
            path=self.file.relative_to(self.root).as_posix(),
            span=(self.body.get("name") or self.body).span,
            broken=frozenset(self.broken),
        )
        return op if self.broken else self._attempt(lambda: self._complete(op), op)

    def _attempt(self, read: Callable[[], Result], fallback: Result) -> Result:
        with self.report.collect(), suppress(AlreadyReported):
            return read()
        return fallback

    def _entries(self, section: str) -> list[tuple[Scalar, Node]]:
        entries = values.entries(self.body.get(section), f"`{section}`")
        if len(entries) > limits.DECLARATIONS:
            raise Fault(f"`{section}` is over the limit of {limits.DECLARATIONS} names", self.body.key_span(section))
        return entries

    def _declarations(self, section: str, role: str, read: Callable[[Scalar, Node], Result]) -> dict[str, Result]:
        entries = self._entries(section)
        if not entries and section == "outputs":
            raise Fault(
                "this op has no `outputs`", self.body.span, "add `outputs:` with a line such as `y: float32[N]`"
            )
        declared = {}
        for key, node in entries:
            with self.report.collect(), suppress(AlreadyReported):
                self.names.declare(key.value, role, key.span)
                declared[key.value] = read(key, node)
            if key.value not in declared:
                self.broken.add(key.value)
                written = node.get("type") if isinstance(node, Mapping) else node
                if section.endswith("puts") and isinstance(written, Scalar):
                    self.broken.update(re.findall(r"\w+", written.value.partition("[")[2][:1000]))
        return declared

    def _form(self) -> Form:
        forms: list[Form] = [form for form in ("compute", "cpp") if form in self.body.entries]
        if values.boolean(self.body.get("external"), "`external`"):
            forms.append("external")
        rule = "an op has exactly one of `compute`, `cpp` and `external: true`"
        if not forms:
            self.report.add("this op has no `compute`, `cpp` or `external: true`", self.body.span, rule)
        elif len(forms) > 1:
            self.report.add(f"this op has both `{forms[0]}` and `{forms[1]}`", self.body.key_span(forms[1]), rule)
        return forms[0] if forms else "external"

    def _name(self) -> str:
        if (node := self.body.get("name")) is None:
            raise Fault("this op has no `name`", self.body.span, "add its ONNX op type, as in `name: RmsNorm`")
        return check_identifier(values.text(node, "`name`"), "an op", node.span)

    def _warn_of_name(self, name: str, domain: str) -> None:
        # An external op in one of the runtime's domains is the runtime's own.
        is_built_in = self.form == "external" and domain in RUNTIME_DOMAINS
        if name in MISTAKEN_NAMES and not is_built_in and (node := self.body.get("name")):
            message = f"ONNX Runtime can take this op for its own `{name}`, and {MISTAKEN_NAMES[name]}"
            self.report.warn(message, node.span, f"rename it, as in `My{name}`; only `ops.session` works around this")

    def _version(self, domain: str) -> int:
        if (node := self.body.get("version")) is None:
            return 1
        version = values.integer(node, "`version`", 1, NEWEST_OPSET)
        if version > 1 and domain in RUNTIME_DOMAINS:
            message = f"this op gets version 1: ONNX Runtime finds its own ops of `{domain}` at no other opset"
            self.report.warn(message, node.span, "remove `version`, or use a domain of your own")
            return 1
        return version

    def _domain(self) -> str:
        if node := self.body.get("domain"):
            return read_domain(node)
        if self.default_domain is None:
            raise Fault("this op has no `domain`", self.body.span, "add `domain: com.example` here or in opgen.yaml")
        return self.default_domain

    def _dtype(self, dtype: DType, span: Span) -> DType:
        if self.form == "compute" and dtype.name in ("uint64", "string"):
            raise Fault(f"a `compute` op cannot have {dtype.name} tensors", span, "write this op with a `cpp` body")
        return dtype

    def _type_variable(self, key: Scalar, node: Node) -> tuple[DType, ...]:
        # Specs are older than the narrow dtypes, so a variable may hide one of those.
        if (named := find_dtype(key.value)) and named.name not in NARROW:
            raise Fault(f"`{key.value}` is a dtype, so it cannot name a type variable", key.span, "call it `T`")
        dtypes: list[DType] = []
        for item in node.items if isinstance(node, Sequence) else [node]:
            dtype = self._dtype(read_dtype(values.text(item, "a dtype"), item.span), item.span)
            if dtype in dtypes:
                raise Fault(f"`{key.value}` lists {dtype.name} twice", item.span, "keep one")
            dtypes.append(dtype)
        if not dtypes:
            raise Fault(f"`{key.value}` has no dtypes", node.span, f"as in `{key.value}: [float32, float64]`")
        return tuple(dtypes)

    def _tensor(self, key: Scalar, node: Node, side: str) -> Tensor:
        what = f"{side} `{key.value}`"
        if not isinstance(node, Mapping):
            node = Mapping({"type": (key, node)}, node.span)
        body = values.fields(node, what, TENSOR_KEYS, self.report)
        if (written := body.get("type")) is None:
            raise Fault(f"{what} has no `type`", key.span, "as in `type: T[N, D]`")
        variables = (*self.types, *(name for name in sorted(self.broken) if self.names.role(name) == "a type variable"))
        parsed = TypeText(values.scalar(written, f"the type of {what}", "like `T[N, D]`").text, variables)
        if parsed.dtype in self.broken:
            raise AlreadyReported
        dtypes = self.types.get(parsed.dtype) or (self._dtype(DTYPES[parsed.dtype], written.span),)
        default = body.get("default")
        tensor = Tensor(
            key.value,
            parsed.dtype,
            parsed.shape,
            span=written.span,
            doc=values.doc(body.get("doc")),
            optional=values.boolean(body.get("optional"), "`optional`"),
            variadic=values.boolean(body.get("variadic"), "`variadic`"),
        )
        self._check_flags(tensor, body, side)
        self._check_axes(tensor, parsed.places)
        if limits_node := body.get("range"):
            self.ranges[tensor.name] = limits_node
        if count := body.get("count"):
            self.counts[tensor.name] = count
        if default is None:
            return tensor
        defaults = [read_element(default, f"the default of {what}", (dtype,)) for dtype in dtypes]
        return replace(tensor, default=defaults[0])

    def _check_flags(self, tensor: Tensor, body: Mapping, side: str) -> None:
        has_default = "default" in body.entries
        if side == "output" and has_default:
            raise Fault("`default` is for inputs only", body.key_span("default"), "an output can be `optional: true`")
        if "count" in body.entries and not (side == "output" and tensor.variadic):
            raise Fault("`count` is for a variadic output only", body.key_span("count"))
        if tensor.optional and side == "input" and (self.form == "compute" or has_default):
            which = "an input with a `default`" if has_default else "an input of a `compute` op"
            help = "`default: 0` alone lets it be omitted, and says what it then reads as"
            raise Fault(f"{which} cannot be `optional`", body.key_span("optional"), help)
        if tensor.variadic:
            span = body.key_span("variadic")
            if self.form == "compute":
                raise Fault(f"a `compute` op cannot have a variadic {side}", span, "write this op with a `cpp` body")
            if tensor.optional or has_default:
                raise Fault(f"a variadic {side} takes one or more tensors, so it cannot be omitted", span)
            if values.entries(self.body.get(f"{side}s"), f"`{side}s`")[-1][0].value != tensor.name:
                raise Fault(f"only the last {side} can be variadic", span)

    def _check_axes(self, tensor: Tensor, places: dict[str, Span]) -> None:
        for item in tensor.shape:
            if item.at and not self._is_int_attribute(item.at):
                integers = [name for name in self.attributes if self._is_int_attribute(name)]
                help = suggest(item.at, integers, f"declare it: `{item.at}: {{type: int, default: -1}}`")
                raise Fault(f"`@{item.at}` must name an int attribute that always has a value", places[item.at], help)
            role = "a group of axes" if isinstance(item, Group) else "a size"
            for name in item.names if isinstance(item, Axis) else {item.name} - {ELLIPSIS}:
                if self.names.role(name) != role and not (role == "a size" and self._is_int_attribute(name)):
                    self.names.declare(name, role, places[name])
                self.size_places.setdefault(name, places[name])
        counted = tensor.axes if self.form == "compute" else [name for name in tensor.groups if name == ELLIPSIS]
        if repeated := next((axis for axis in counted if counted.count(axis) > 1), None):
            help = f"axes line up by name, so give the second its own under `dims`, as in `M: {repeated}`"
            raise Fault(
                f"`{tensor.name}` has the axis `{repeated}` twice", tensor.span, None if repeated == ELLIPSIS else help
            )

    def _is_int_attribute(self, name: str) -> bool:
        if name in self.broken and self.names.role(name) == "an attribute":
            raise AlreadyReported
        return name in self.attributes and self.attributes[name].type == "int" and not self.attributes[name].optional

    def _dims(self) -> tuple[Dim, ...]:
        written: dict[str, Scalar] = {}
        for key, node in self._entries("dims"):
            with self.report.collect():
                formula = values.scalar(node, f"the size `{key.value}`", "a formula")
                is_dynamic = formula.value.strip() == "dynamic"
                if self.names.role(key.value) not in ("a size", "a group of axes" if is_dynamic else "a size"):
                    self.names.declare(key.value, "a size", key.span)
                if is_dynamic and self.form == "compute":
                    help = "give a formula, or a product such as `2*D` in the type; a size from the data needs `cpp`"
                    raise Fault("a `compute` op cannot have a dynamic size", node.span, help)
                self.size_places.setdefault(key.value, key.span)
                written[key.value] = formula
            if key.value not in written:
                self.broken.add(key.value)
        if len(self.size_places) > limits.DECLARATIONS:
            raise Fault(f"this op is over the limit of {limits.DECLARATIONS} named sizes", self.body.span)

        dynamic = [name for name, formula in written.items() if formula.value.strip() == "dynamic"]
        unusable = dict.fromkeys(dynamic, "is dynamic, so it has no value before the kernel has run")
        for section in ("inputs", "outputs"):
            for key, _ in values.entries(self.body.get(section), section):
                unusable[key.value] = "is a tensor; a formula is over sizes and attributes"
        self.formulas = FormulaReader(self.attributes.values(), self.size_places, unusable, frozenset(self.broken))
        dims = {}
        for name, formula in written.items():
            with self.report.collect(), suppress(AlreadyReported):
                value = None if name in dynamic else self.formulas.read(formula.text, f"the size `{name}`", "int")
                if value and value.op == "literal" and value.value < 0:
                    raise Fault(f"the size `{name}` is negative", formula.span)
                if value and (constant_of(value) or 0) < 0:
                    self.report.warn(f"the size `{name}` is negative, so every call fails", formula.span)
                dims[name] = Dim(name, value)
        self.broken.update(written.keys() - dims.keys())
        return tuple(dims.values())

    def _with_range(self, tensor: Tensor) -> Tensor:
        def read(node: Node) -> Tensor:
            if not isinstance(node, Sequence) or len(node.items) != 2:
                raise values.wrong(node, "`range`", "a list of two ends", "as in `range: [0, V - 1]`")
            low, high = (
                self.formulas.read(values.scalar(end, "an end").text, "`range`", "float") for end in node.items
            )
            if low.op == high.op == "literal" and low.value > high.value:
                raise Fault("this `range` is empty", node.span, "the low end comes first")
            return replace(tensor, range=(low, high))

        return self._attempt(lambda: read(self.ranges[tensor.name]), tensor) if tensor.name in self.ranges else tensor

    def _with_count(self, tensor: Tensor) -> Tensor:
        def read(node: Node) -> Tensor:
            count = self.formulas.read(values.scalar(node, "`count`", "a formula").text, "`count`", "int")
            if (number := constant_of(count)) is not None and not 1 <= number <= MOST_PARTS:
                raise Fault(f"`count` must be from 1 to {MOST_PARTS}", node.span)
            return replace(tensor, count=count)

        return self._attempt(lambda: read(self.counts[tensor.name]), tensor) if tensor.name in self.counts else tensor

    def _requires(self) -> tuple[Formula, ...]:
        conditions = []
        for node in values.items(self.body.get("require"), "`require`"):
            with self.report.collect(), suppress(AlreadyReported):
                conditions.append(self.formulas.read(values.scalar(node, "a condition").text, "the condition", "bool"))
                if constant_of(conditions[-1]) is False:
                    self.report.warn("this condition never holds, so every call fails", node.span)
        return tuple(conditions)

    def _for_a_body(self, key: str) -> Node | None:
        if values.is_null(node := self.body.get(key)):
            return None
        if self.form != "cpp":
            raise Fault(f"`{key}` goes with a `cpp` body", self.body.key_span(key))
        return node

    def _files(self) -> tuple[tuple[Header, ...], tuple[str, ...]]:
        headers, sources = (values.one_or_more(self._for_a_body(key)) for key in ("include", "sources"))
        return read_headers(headers, sources, self.file.parent, self.root)

    def _prepare(self) -> Text | None:
        if (node := self._for_a_body("prepare")) is None:
            return None
        self.names.declare("state", "the result of `prepare`", self.body.key_span("prepare"))
        return values.scalar(node, "`prepare`").text

    def _cuda(self, tensors: list[Tensor]) -> Text | None:
        if (node := self._for_a_body("cuda")) is None:
            return None
        span = self.body.key_span("cuda")
        self.names.declare("gpu", "what a `cuda` body launches with", span)
        declared: list[Tensor | Attribute] = [*tensors, *self.attributes.values()]
        for each in declared:
            if each.dtype == "string" or any(dtype.name == "string" for dtype in self.types.get(each.dtype or "", ())):
                raise Fault(f"`{each.name}` may hold strings, which a GPU cannot", span, "remove the `cuda` body")
        return values.scalar(node, "`cuda`").text

    def _reference(self) -> Reference | None:
        if (node := self.body.get("reference")) is None:
            return None
        if not (parts := re.fullmatch(r"(.+\.py):(\w+)", values.text(node, "`reference`"))):
            raise values.wrong(node, "`reference`", "`file.py:function`")
        return Reference(self.file.parent / parts[1], parts[2], node.span)

    def _torch_fields(self) -> Mapping | None:
        node = self.body.get("torch")
        return None if node is None else values.fields(node, "`torch`", TORCH_KEYS, self.report)

    def _replaces(self, node: Node | None) -> tuple[str, ...]:
        overloads: dict[str, str] = {}
        for target in values.one_or_more(node):
            if not re.fullmatch(r"\w+::\w+(\.\w+)?", name := values.text(target, "`replaces`"), re.ASCII):
                raise values.wrong(target, "`replaces`", "a torch op such as `aten::searchsorted.Tensor`")
            overloads.setdefault(name.removesuffix(".default"), name)
        return tuple(overloads.values())

    def _complete(self, op: Op) -> Op:
        """Checks what needs the whole signature, and adds what follows from it."""
        for variable in op.types:
            choosers = [each.name for each in op.attributes if each.of == variable]
            if len(choosers) > 1:
                message = f"both `{choosers[0]}` and `{choosers[1]}` choose `{variable}`"
                self.report.add(message, self.body.key_span("attributes"), "keep one")
            if not choosers and not any(tensor.dtype == variable and not tensor.omittable for tensor in op.inputs):
                types = self.body.get("types")
                assert isinstance(types, Mapping)
                help = f"use it on one, or let an attribute choose it, as in `to: {{type: dtype, of: {variable}}}`"
                self.report.add(
                    f"the type variable `{variable}` is on no required input", types.key_span(variable), help
                )
        if not op.within_limits:
            message = f"these dtypes are over the limit of {limits.TYPE_COMBINATIONS} type combinations"
            raise Fault(message, self.body.key_span("types"), "each is a kernel; list only the dtypes that are needed")
        examples = []
        for node in values.items(self.body.get("examples"), "`examples`"):
            with self.report.collect():
                examples.append(read_example(node, op, self.report))
        plan, misshapen = plan_shapes(op, self.size_places, self.report)
        return replace(op, plan=plan, examples=tuple(examples), broken=misshapen)
