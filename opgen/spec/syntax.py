"""Python syntax inside a YAML scalar: parsed, never evaluated, with positions in the spec's file."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace

from opgen.errors import Fault, Span
from opgen.runtime.python.model.names import PYTHON_KEYWORDS
from opgen.spec import limits
from opgen.spec.source import Text

# The keywords that mean nothing in a spec's code, and so were meant as names.
_NEVER_SYNTAX = PYTHON_KEYWORDS - {"if", "else", "and", "or", "not", "True", "False"}


class Code:
    """A parsed `compute` text or formula."""

    def __init__(self, text: Text, what: str, depth_limit: int, one_expression: bool = False) -> None:
        self.text, self._is_formula = text, one_expression
        if len(text.value) > limits.CODE_CHARACTERS:
            raise Fault(f"{what} is over the limit of {limits.CODE_CHARACTERS:,} characters", text.span(0, 1))
        code = re.sub("[\r\f\n]" if one_expression else "[\r\f]", " ", text.value)
        self._skipped = len(code) - len(code.lstrip(" \t"))
        self._lines = code[self._skipped :].split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        too_deep = f"{what} nests over the limit of {depth_limit} levels", "split it into several named values"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse("\n".join(self._lines), mode="eval" if one_expression else "exec")
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise Fault(too_deep[0], text.span(0, 1), too_deep[1]) from None
            raise self._syntax_fault(error, what) from None
        except (RecursionError, MemoryError):
            raise Fault(too_deep[0], text.span(0, 1), too_deep[1]) from None
        except ValueError as error:
            raise Fault(f"{what} does not parse: {error}", text.span(0, 1)) from None
        level: list[ast.AST] = [self.tree]
        for _ in range(depth_limit):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise Fault(too_deep[0], text.span(0, 1), too_deep[1])

    def _syntax_fault(self, error: SyntaxError, what: str) -> Fault:
        number = min(max((error.lineno or 1) - 1, 0), len(self._lines) - 1)
        line = self._lines[number]
        column = min(error.offset - 1 if error.offset else len(line), len(line))
        statement = re.sub(r"^\s*(def\s+(?=\w)|return\s+(?!=))", "", line.partition("#")[0])
        keywords = set(re.findall(r"\w+", statement)) & _NEVER_SYNTAX
        help = f"write a name that is a keyword with a trailing `_`: `{min(keywords)}_`" if keywords else None
        if not help and len(re.findall(r"\w\s*=\s*[^=]", line)) > 1 and len(self._lines) <= 2:
            help = "for several lines of math, start the text with `compute: |`"
        if not help and self._is_formula and line[column : column + 1] == "=":
            help = "compare with `==`"
        span = self.text.span(self._skipped + self._starts[number] + max(column, 0), 1)
        if isinstance(error, IndentationError) and "\t" in line[: len(line) - len(line.lstrip())]:
            span = self.text.span(self._skipped + self._starts[number] + len(line) - len(line.lstrip()), 1)
            span = replace(span, column=span.line_text.find("\t") + 1 or span.column)
            return Fault("a tab in the indentation", span, "start every line in one column, with spaces")
        return Fault(f"{what} does not parse: {error.msg}", span, help)

    def _offset(self, line: int, byte_column: int) -> int:
        before = self._lines[line - 1].encode(errors="replace")[:byte_column].decode(errors="ignore")
        return self._skipped + self._starts[line - 1] + len(before)

    def _extent(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> Span:
        start, end = self._extent(node)
        return self.text.span(start, end - start)

    def source_of(self, node: ast.expr | ast.stmt) -> str:
        start, end = self._extent(node)
        return self.text.value[start:end]

    def replaced(self, words: Iterable[tuple[ast.expr, str]]) -> Text:
        """The text, with a word in the place of each node."""
        value = self.text.value
        for node, word in sorted(words, key=lambda pair: (pair[0].lineno, pair[0].col_offset), reverse=True):
            start, end = self._extent(node)
            value = value[:start] + word + value[end:]
        return replace(self.text, value=value)

    def fault(self, node: ast.expr | ast.stmt | ast.keyword, message: str, help: str | None = None) -> Fault:
        return Fault(message, self.span(node), help)


class AlreadyReported(Exception):
    """An expression used a name whose declaration was faulty; a second error would be noise."""


def integer_literal(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))) if not isinstance(value, bool):
            return -value
    return None
