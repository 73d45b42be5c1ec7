"""The specs of a fused model: the new ops, and those of the user's own that it calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx
import yaml

from opgen.analysis import Library
from opgen.fusion.names import project_name
from opgen.fusion.rewriting import import_domain
from opgen.runtime.python.onnx import protos
from opgen.spec.files import SETTINGS_FILE
from opgen.spec.model import Op
from opgen.spec.names import snake_case
from opgen.spec.source import Source

# These tie an op to its first project.
_LEFT_BEHIND = ("domain", "version", "torch")
_TEXT = "tag:yaml.org,2002:str"


class Project:
    def __init__(self, folder: Path, given: Library | None) -> None:
        self.name = project_name(folder)
        self.domain, self._given = f"ai.opgen.{self.name}", given
        self.own = {op.name: op for op in (given.project.ops if given else ()) if op.form != "external"}
        """The user's ops."""
        self.written: dict[str, str] = {}
        self.called: set[str] = set()
        """Those of the user's that the model had already."""

    def adopt_calls(self, model: onnx.ModelProto) -> None:
        """Moves the model's nodes of the user's ops into this project's domain."""
        for node in protos.every_node(model):
            if (op := self.own.get(node.op_type)) and op.domain == node.domain:
                node.domain = self.domain
                self.called.add(op.name)
        for holder in [model, *model.functions] if self.called else ():
            import_domain(holder, self.domain)

    def files(self, ops: Iterable[str]) -> dict[str, str]:
        settings = {"name": self.name, "domain": self.domain}
        files: dict[str, str] = {}
        for name in sorted({*ops, *self.called}):
            if name not in self.own:
                files[f"{snake_case(name)}.yaml"] = self.written[name]
                continue
            assert self._given
            files |= _copied(self.own[name], Path(self._given.project.folder))
            settings |= {"functions": text.value} if (text := self._given.project.functions) else {}
        return files | {SETTINGS_FILE: yaml.serialize(_mapping(settings))}


def _mapping(texts: Mapping[str, str]) -> yaml.MappingNode:
    pairs = [
        (yaml.ScalarNode(_TEXT, a), yaml.ScalarNode(_TEXT, b, style="|" if "\n" in b else None))
        for a, b in texts.items()
    ]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs)


def _copied(op: Op, root: Path) -> dict[str, str]:
    """With its headers and its oracle, each where the spec looks for it. Scalars keep their spelling."""
    documents = yaml.compose_all(Source(root / op.path).text, yaml.SafeLoader)
    document = next(each for each in documents if each.start_mark.line < op.span.line <= each.end_mark.line + 1)
    assert isinstance(document, yaml.MappingNode)
    yaml.SafeLoader("").flatten_mapping(document)
    entries = {key.value: (key, value) for key, value in document.value if key.value not in _LEFT_BEHIND}
    files = {header.path: header.text for header in op.headers}
    if op.reference and op.reference.file.resolve().is_relative_to(root.resolve()) and op.reference.file.is_file():
        files[op.reference.file.resolve().relative_to(root.resolve()).as_posix()] = Source(op.reference.file).text
    else:
        entries.pop("reference", None)
    document.value = list(entries.values())
    path = Path(op.path).with_name(f"{op.snake_name}{'_op' * (op.snake_name == 'opgen')}.yaml")
    return files | {path.as_posix(): yaml.serialize(document, allow_unicode=True, width=116)}
