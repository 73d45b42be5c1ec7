"""YAML as a tree of untyped scalars with positions. Aliases and merge keys are resolved here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from opgen.errors import Fault, Report, Span
from opgen.spec import limits
from opgen.spec.source import Source, Text

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_IT = "inside {} or [], quote anything that contains `[` or `,`"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_BARE_TYPE_IN_FLOW = re.compile(r"""[{\[,]\s*(?:\w+:\s+)?([^\s"'{\[,][^"'{\[,:]{0,80}\[[^\]]{0,200}\]?)""")


@dataclass(frozen=True)
class Scalar:
    text: Text
    span: Span
    plain: bool

    @property
    def value(self) -> str:
        return self.text.value

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Sequence:
    items: list[Node]
    span: Span


@dataclass(frozen=True)
class Mapping:
    entries: dict[str, tuple[Scalar, Node]]
    span: Span

    def get(self, key: str) -> Node | None:
        return self.entries[key][1] if key in self.entries else None

    def key_span(self, key: str) -> Span:
        return self.entries[key][0].span


Node = Scalar | Sequence | Mapping


def read_documents(source: Source, report: Report) -> list[Node]:
    """The file's documents, less the empty ones."""
    for number, line in enumerate(source.lines):
        if found := _UNPRINTABLE.search(line):
            message = f"the control character U+{ord(found.group()):04X} is not allowed in YAML"
            raise Fault(message, source.span(number, found.start()), "delete it, or save the file as UTF-8")
    try:
        return _Composer(source, report).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(source, error) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Fault(f"invalid YAML: {error}", source.span(0, 0)) from None


def _syntax_fault(source: Source, error: yaml.MarkedYAMLError) -> Fault:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    text = source.span(line, column).line_text
    indentation = text[: len(text) - len(text.lstrip(" \t-"))]
    if "\t" in indentation:
        return Fault("a tab in the indentation", source.span(line, text.index("\t")), "YAML indents with spaces only")
    if "flow" in (error.context or ""):
        start = max(0, column - 200)
        for bare in _BARE_TYPE_IN_FLOW.finditer(text, start, column + 400):
            if bare.end() > column:
                span = source.span(line, bare.start(1), len(bare[1]))
                return Fault(f"YAML cannot read `{bare[1]}` here", span, f'{_QUOTE_IT}: "{bare[1]}"')
    context = f" {error.context}" if error.context else ""
    help = "quote a value that contains `: `" if "mapping values" in (error.problem or "") else None
    return Fault(f"invalid YAML: {error.problem}{context}", source.span(line, column), help)


class _Composer:
    def __init__(self, source: Source, report: Report) -> None:
        self.source, self.report = source, report
        self.events: Iterator[Any] = yaml.parse(source.text, Loader=_Loader)
        # Each anchor's node, with what repeating it costs: nodes, characters and levels.
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}
        self.nodes = self.characters = self.deepest = 0

    def documents(self) -> list[Node]:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                document = self._node(next(self.events), 0)
                if not (isinstance(document, Scalar) and document.is_null):
                    documents.append(document)
        return documents

    def _span(self, event: Any) -> Span:
        start, end = event.start_mark, event.end_mark
        return self.source.span(start.line, start.column, end.column - start.column if start.line == end.line else 1)

    def _spend(self, nodes: int, characters: int, depth: int, span: Span) -> None:
        self.nodes += nodes
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > limits.YAML_DEPTH:
            raise Fault(f"the nesting is over the limit of {limits.YAML_DEPTH} levels", span)
        if self.nodes > limits.YAML_NODES or self.characters > limits.YAML_CHARACTERS:
            limit = f"{limits.YAML_NODES:,} values or {limits.YAML_CHARACTERS:,} characters"
            raise Fault(f"with its aliases expanded, this file is over the limit of {limit}", span)

    def _node(self, event: Any, depth: int) -> Node:
        span = self._span(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                help = "define the anchor before it, or quote the text if it is not an alias"
                raise Fault(f"the alias `*{event.anchor}` has no finished anchor", span, help)
            node, nodes, characters, levels = self.anchors[event.anchor]
            self._spend(nodes, characters, depth + levels, span)
            return node
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:") or "python/" in (event.tag or ""):
            raise Fault(f"the YAML tag `{event.tag}` has no meaning in a spec", span, "remove it, or quote the text")
        nodes, characters, deepest, self.deepest = self.nodes, self.characters, self.deepest, depth
        self._spend(1, len(getattr(event, "value", "")), depth, span)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, span)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(self._children(event, depth), span)
        else:
            node = self._mapping(self._children(event, depth), span)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.nodes - nodes, self.characters - characters, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return node

    def _scalar(self, event: Any, span: Span) -> Scalar:
        line, column = event.start_mark.line, event.start_mark.column
        if event.style in ("|", ">"):
            line, column = line + 1, 0
        elif event.anchor:
            column += len(event.anchor) + 1
        return Scalar(Text(event.value, self.source, line, column), span, plain=not event.style and not event.tag)

    def _children(self, start: Any, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            child = self._node(event, depth + 1)
            cut_short = isinstance(child, Scalar) and child.plain and child.value.count("(") > child.value.count(")")
            if start.flow_style and cut_short and child.span.line_text[event.end_mark.column :].lstrip()[:1] == ",":
                raise Fault("YAML ends this value at the comma", child.span, _QUOTE_IT)
            children.append(child)
        return children

    def _mapping(self, children: list[Node], span: Span) -> Mapping:
        entries: dict[str, tuple[Scalar, Node]] = {}
        written: dict[str, Scalar] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise Fault("a key must be a name", key.span, "quote text that starts with `{` or `[`")
            if key.value in written:
                first = written[key.value].span.line
                self.report.add(f"repeated key `{key.value}`", key.span, f"it first appears on line {first}; keep one")
                continue
            written[key.value] = key
            if key.plain and key.value == "<<":
                for merged in value.items if isinstance(value, Sequence) else [value]:
                    if not isinstance(merged, Mapping):
                        raise Fault("a merge key takes a mapping or a list of mappings", merged.span)
                    for name, entry in merged.entries.items():
                        entries.setdefault(name, entry)
            else:
                entries[key.value] = (key, value)
        return Mapping(entries, span)
