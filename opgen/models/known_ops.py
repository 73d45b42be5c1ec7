"""Which op a node means: one of the specs', onnx's or ONNX Runtime's."""

from __future__ import annotations

import functools
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
from onnx import defs

from opgen.analysis import analyse
from opgen.errors import nearest
from opgen.models import runtime_schemas
from opgen.runtime.python.model.package import RUNTIME_DOMAINS
from opgen.runtime.python.onnx import schemas
from opgen.runtime.python.onnx.nodes import read_attributes
from opgen.spec.model import Op

ANY_OPSET = 2**31 - 1


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def show_domain(domain: str) -> str:
    return f"the domain `{domain}`" if domain else "the default domain"


def qualified(domain: str, name: str) -> str:
    return f"{domain}::{name}" if domain else name


@dataclass(frozen=True)
class SpecOp:
    """An op of the project, judged by the rules that its generated package has too."""

    definition: Op

    @functools.cached_property
    def schema(self) -> defs.OpSchema:
        made: defs.OpSchema = schemas.make_schema(self.definition)
        return made

    def attribute_value(self, name: str, given: onnx.AttributeProto | None) -> Any:
        """Raises TypeError or ValueError."""
        alone = tuple(each for each in self.definition.attributes if each.name == name)
        return read_attributes(replace(self.definition, attributes=alone), {name: given})[name]

    def output_types(self, inputs: dict[int, onnx.TypeProto | None], values: dict[str, Any], listed: int) -> list[Any]:
        """Raises TypeError or ValueError."""
        return schemas.output_types(self.definition, inputs, values, listed)


class KnownOps:
    def __init__(self, specs: Path | None) -> None:
        self.has_specs = specs is not None
        self._specs: dict[str, SpecOp] = {}
        self.spec_opsets: dict[str, int] = {}
        self._shared_domains: list[str] = []
        if specs is not None:
            project = analyse(specs).project
            self._specs = {op.name: SpecOp(op) for op in project.ops}
            self.spec_opsets, self._shared_domains = project.opsets, project.shared_domains
        runtime_schemas.register()

    def spec_named(self, name: str) -> SpecOp | None:
        """In whichever domain. A project has one op of a name at most."""
        return self._specs.get(name)

    def without_kernels(self, names: Container[str]) -> list[str]:
        """The `external` ops among some qualified names."""
        external = (op.definition for op in self._specs.values() if op.definition.form == "external")
        return sorted(name for op in external if (name := qualified(op.domain, op.name)) in names)

    def spec(self, domain: str, name: str) -> SpecOp | None:
        found = self.spec_named(name)
        return found if found and found.definition.domain == domain else None

    def definition(self, domain: str, name: str) -> Op | None:
        return found.definition if (found := self.spec(domain, name)) else None

    def is_custom(self, node: onnx.NodeProto) -> bool:
        """Whether a library supplies the node's kernel, as opposed to the runtime."""
        spec = self.spec(node.domain, node.op_type)
        return spec is not None and (spec.definition.form != "external" or node.domain not in RUNTIME_DOMAINS)

    def shared_domains(self) -> list[str]:
        """ONNX Runtime's own domains to which the library adds a kernel.

        With the library loaded, the runtime finds none of its fused ops in one that the model does not import.
        """
        return self._shared_domains

    def schema(self, domain: str, name: str, opset: int = ANY_OPSET) -> defs.OpSchema | None:
        """Of onnx or ONNX Runtime. None if the op does not exist at that opset, or no longer does."""
        opset = max(0, min(opset, ANY_OPSET))
        found = defs.get_schema(name, opset, domain) if defs.has(name, opset, domain) else None
        return None if found is None or runtime_schemas.is_deprecated(found) else found

    @functools.cached_property
    def _versions(self) -> dict[tuple[str, str], list[int]]:
        versions: dict[tuple[str, str], list[int]] = {}
        for schema in defs.get_all_schemas_with_history():
            if not runtime_schemas.is_deprecated(schema):
                versions.setdefault((schema.domain, schema.name), []).append(schema.since_version)
        return versions

    def versions(self, domain: str, name: str) -> list[int]:
        """The opsets in which onnx or ONNX Runtime defined the op."""
        return sorted(self._versions.get((domain, name), ()))

    def nearest(self, domain: str, name: str, functions: list[tuple[str, str]]) -> str | None:
        """The same name in another domain, else the likeliest misspelling, from this domain if it has one."""
        everything = [*((op.definition.domain, key) for key, op in self._specs.items()), *functions]
        everything += sorted(each for each in self._versions if ".internal." not in each[0])
        everything = [each for each in everything if each != (domain, name)]
        if same := next((each for each in everything if each[1] == name), None):
            return qualified(*same)
        for candidates in ([each for each in everything if each[0] == domain], everything):
            if match := nearest(name, [each[1] for each in candidates]):
                return qualified(*next(each for each in candidates if each[1] == match))
        return None
