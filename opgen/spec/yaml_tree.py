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
# By a part of the YAML parser's own message.
_ADVICE = {
    "mapping values": "quote a value that contains `: `, and check the indentation of this line and the one above",
    "cannot start any token": "quote a value that starts with a backtick, `@` or `%`",
    "parsing a block": "check the indentation; a value that starts with a quote or a bracket must also end with it",
}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
# An unquoted value inside {} or [], with whatever brackets it holds.
_FLOW_VALUE = re.compile(r"(?:[^][{},#]|\[[^][{}]*\]|\[[^][{}]*$)*")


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
    indentation = text[: len(text) - len(text.lstrip(" \t-"))]
    if "\t" in indentation:
        return Fault("a tab in the indentation", source.span(line, text.index("\t")), "YAML indents with spaces only")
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


def _is_cut_short(value: str, line: str, end: Any) -> bool:
    return value.count("(") > value.count(")") and line[end.column : end.column + 80].lstrip().startswith(",")


def _check_commas(children: list[Node]) -> None:
    """In `{doc: one, two}`, YAML makes `two` a key with no `:` and no value."""
    for before, key, value in zip(children[1::2], children[2::2], children[3::2], strict=False):
        if isinstance(before, Scalar) and isinstance(key, Scalar) and isinstance(value, Scalar):
            after = key.span.column - 1 + key.span.length
            has_colon = key.span.line_text[after : after + 80].lstrip().startswith(":")
            if before.plain and value.plain and not value.value and not has_colon:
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
            children = self._children(event, depth)
            if event.flow_style:
                _check_commas(children)
            node = self._mapping(children, span, is_document=depth == 0)
        if event.anchor:
            self.anchors[event.anchor] = (node, self.nodes - nodes, self.characters - characters, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return node

    def _scalar(self, event: Any, span: Span) -> Scalar:
        line, column = event.start_mark.line, event.start_mark.column
        if event.style in ("|", ">"):
            line, column = min(line + 1, len(self.source.lines) - 1), 0
        elif event.anchor:
            column += len(event.anchor) + 1
        return Scalar(Text(event.value, self.source, line, column), span, plain=not event.style and not event.tag)

    def _children(self, start: Any, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            child = self._node(event, depth + 1)
            is_plain = isinstance(event, yaml.ScalarEvent) and not event.style
            if start.flow_style and is_plain and _is_cut_short(event.value, child.span.line_text, event.end_mark):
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
