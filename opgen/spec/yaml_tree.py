"""YAML as a tree of untyped scalars with positions. Aliases and merge keys are resolved here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from opgen.errors import Fault, Report, Span
from opgen.spec import limits
from opgen.spec.source import Source, Text

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TOO_DEEP = f"the nesting is over the limit of {limits.YAML_DEPTH} levels"
_QUOTE_IT = "inside {} or [], quote anything that contains `[` or `,`"
# By a part of the YAML parser's own message.
_ADVICE = {
    "mapping values": "quote a value that contains `: `, and check the indentation of this line and the one above",
    "cannot start any token": "quote a value that starts with a backtick, `@` or `%`",
    "parsing a block": "check the indentation; a value that starts with a quote or a bracket must also end with it",
}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
# An unquoted value inside {} or [], with whatever brackets it holds.
_FLOW_VALUE = re.compile(r"(?:[^][{},#]|\[[^][{}]*\]|\[[^][{}]*$)*")


def _span(source: Source, event: Any) -> Span:
    start, end = event.start_mark, event.end_mark
    return source.span(start.line, start.column, end.column - start.column if start.line == end.line else 1)


class Scalar:
    """Its positions are worked out on demand, since examples can hold very many scalars."""

    def __init__(self, source: Source, event: Any) -> None:
        self._source, self._event = source, event
        self.value: str = event.value
        self.plain = not event.style and not event.tag

    @property
    def span(self) -> Span:
        return _span(self._source, self._event)

    @cached_property
    def text(self) -> Text:
        line, column = self._event.start_mark.line, self._event.start_mark.column
        if self._event.style in ("|", ">"):
            line, column = line + 1, 0
        elif self._event.anchor:
            column += len(self._event.anchor) + 1
        return Text(self.value, self._source, min(line, len(self._source.lines) - 1), column)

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
    """The file's documents, less the empty ones. Those before a syntax error are still given."""
    for number, line in enumerate(source.lines):
        if found := _UNPRINTABLE.search(line):
            message = f"the control character U+{ord(found.group()):04X} is not allowed in YAML"
            raise Fault(message, source.span(number, found.start()), "delete it, or save the file as UTF-8")
    documents = []
    try:
        for document in _Composer(source, report).documents():
            documents.append(document)
    except yaml.MarkedYAMLError as error:
        fault = _syntax_fault(source, error)
        if not documents:
            raise fault from None
        report.add(fault.message, fault.span, fault.help)
    except (yaml.YAMLError, UnicodeError) as error:
        raise Fault(f"invalid YAML: {error}", source.span(0, 0)) from None
    return documents


def _syntax_fault(source: Source, error: yaml.MarkedYAMLError) -> Fault:
    # What is never closed is best shown where it opens.
    is_unclosed = "end of stream" in (error.problem or "")
    mark = error.context_mark if is_unclosed else error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    text = source.span(line, column).line_text
    if "nesting depth" in (error.problem or ""):
        return Fault(_TOO_DEEP, source.span(line, column))
    indentation = text[: len(text) - len(text.lstrip(" \t-"))]
    if "\t" in indentation:
        return Fault("a tab in the indentation", source.span(line, text.index("\t")), "YAML indents with spaces only")
    for number in range(max(line - 1, 0), min(line + 2, len(source.lines))):
        if (colon := source.lines[number].find(":\N{NO-BREAK SPACE}")) >= 0:
            return Fault("a no-break space after a key", source.span(number, colon + 1), "use a plain space")
    if fault := _unquoted_bracket(source, line, column, in_flow="flow" in (error.context or "")):
        return fault
    context = f" {error.context}" if error.context else ""
    help = next((advice for words, advice in _ADVICE.items() if words in f"{error.problem}{context}"), None)
    return Fault(f"invalid YAML: {error.problem}{context}", source.span(line, column), help)


def _unquoted_bracket(source: Source, line: int, column: int, in_flow: bool) -> Fault | None:
    """For `{type: T[D]}`, the parser stops at the `[`, or its scanner stumbles a little later."""
    start = max(0, column - 200)
    text = source.span(line, column).line_text[start : column + 200]
    for bracket in re.finditer(r"(?<=\w) ?\[", text[: column - start + 1]):
        *outer, before = re.split(r"([][{},]|: )", text[: bracket.start()])
        first = bracket.start() - len(before.lstrip())
        value = _FLOW_VALUE.match(text, first)
        is_inside = in_flow or bool({"{", "["}.intersection(outer))
        if value and is_inside and value.end() > column - start and before.lstrip()[:1] not in "\"'":
            bare = value.group().rstrip()
            span = source.span(line, start + first, len(bare))
            return Fault(f"YAML cannot read `{bare}` here", span, f'{_QUOTE_IT}: "{bare}"')
    return None


def _next_character(scalar: Scalar) -> str:
    end = scalar.span.column - 1 + scalar.span.length
    return scalar.span.line_text[end : end + 80].lstrip()[:1]


def _is_cut_short(scalar: Scalar) -> bool:
    return scalar.plain and scalar.value.count("(") > scalar.value.count(")") and _next_character(scalar) == ","


def _check_commas(children: list[Node]) -> None:
    """In `{doc: one, two}`, YAML makes `two` a key with no `:` and no value."""
    for before, key, value in zip(children[1::2], children[2::2], children[3::2], strict=False):
        if not (isinstance(before, Scalar) and isinstance(key, Scalar) and isinstance(value, Scalar)):
            continue
        if before.plain and value.plain and not value.value and _next_character(key) != ":":
            raise Fault("YAML ends this value at the comma", before.span, _QUOTE_IT)


class _Composer:
    def __init__(self, source: Source, report: Report) -> None:
        self.source, self.report = source, report
        self.events: Iterator[Any] = yaml.parse(source.text, Loader=_Loader)
        # Each anchor's node, with what repeating it costs: nodes, characters and levels.
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}
        self.nodes = self.characters = self.deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                document = self._node(next(self.events), 0)
                if not (isinstance(document, Scalar) and document.is_null):
                    yield document

    def _spend(self, nodes: int, characters: int, depth: int, event: Any) -> None:
        self.nodes += nodes
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > limits.YAML_DEPTH:
            raise Fault(_TOO_DEEP, _span(self.source, event))
        if self.nodes > limits.YAML_NODES or self.characters > limits.YAML_CHARACTERS:
            limit = f"{limits.YAML_NODES:,} values or {limits.YAML_CHARACTERS:,} characters"
            raise Fault(f"with its aliases expanded, this file is over the limit of {limit}", _span(self.source, event))

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                help = "define the anchor before it, or quote the text if it is not an alias"
                raise Fault(f"the alias `*{event.anchor}` has no finished anchor", _span(self.source, event), help)
            node, nodes, characters, levels = self.anchors[event.anchor]
            self._spend(nodes, characters, depth + levels, event)
            return node
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:") or "python/" in (event.tag or ""):
            span = _span(self.source, event)
            raise Fault(f"the YAML tag `{event.tag}` has no meaning in a spec", span, "remove it, or quote the text")
        nodes, characters, deepest, self.deepest = self.nodes, self.characters, self.deepest, depth
        self._spend(1, len(getattr(event, "value", "")), depth, event)
        if isinstance(event, yaml.ScalarEvent):
            node = Scalar(self.source, event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(self._children(event, depth), _span(self.source, event))
        else:
            children = self._children(event, depth)
            if event.flow_style:
                _check_commas(children)
            node = self._mapping(children, _span(self.source, event), is_document=depth == 0)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.nodes - nodes, self.characters - characters, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return node

    def _children(self, start: Any, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            child = self._node(event, depth + 1)
            if start.flow_style and isinstance(child, Scalar) and _is_cut_short(child):
                raise Fault("YAML ends this value at the comma", child.span, _QUOTE_IT)
            children.append(child)
        return children

    def _mapping(self, children: list[Node], span: Span, is_document: bool) -> Mapping:
        entries: dict[str, tuple[Scalar, Node]] = {}
        written: dict[str, Scalar] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise Fault("a key must be a name", key.span, "quote text that starts with `{` or `[`")
            if key.value.startswith("\N{NO-BREAK SPACE}"):
                raise Fault("a no-break space in the indentation", key.span, "YAML indents with plain spaces only")
            if key.value in written:
                if is_document and key.value == "name":
                    raise Fault("repeated key `name`", key.span, "put a line of `---` between two ops")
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
