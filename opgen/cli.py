"""The command line. Each command imports what it needs only when it runs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from opgen.errors import OpgenError, suggest
from opgen.platforms import PLATFORMS


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 1024, but got `{text}`")
    return int(text)


def _tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number that is 0 or more, but got `{text}`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"opgen {version('opgen')}")
        parser.exit()


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="opgen", description="Generates ONNX Runtime custom ops from YAML specs.", allow_abbrev=False
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print opgen's version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, takes_specs: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if takes_specs:
            added.add_argument(
                "specs",
                metavar="SPECS",
                nargs="?",
                type=Path,
                default=Path("specs"),
                help="a folder or one file (default: specs)",
            )
        return added

    def add_isa(to: argparse.ArgumentParser) -> None:
        help = "compile for all instruction sets, or sooner for this CPU's alone (default: all)"
        to.add_argument("--isa", choices=("all", "native"), default="all", help=help)

    def add_backward(to: argparse.ArgumentParser) -> None:
        help = "leave out the gradients' kernels, which only training needs; torch's own ops then serve"
        to.add_argument("--no-backward", dest="backward", action="store_false", help=help)

    def add_cuda(to: argparse.ArgumentParser, help: str = "also compile the CUDA kernels, with nvcc") -> None:
        to.add_argument("--cuda", action="store_true", help=help)

    it = command("init", "start a project, or draft specs for a model's unknown ops")
    it.add_argument("folder", metavar="DIR", nargs="?", type=Path, default=Path(), help="where (default: here)")
    it.add_argument(
        "--from-model", metavar="MODEL", type=Path, help="draft a spec for each op of this model that nothing knows"
    )

    it = command("generate", "write the C++, the Python package and the docs", takes_specs=True)
    it.add_argument(
        "-o", "--output", metavar="DIR", type=Path, default=Path("generated"), help="where (default: generated)"
    )
    mode = it.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if any file is changed, missing or orphaned"
    )
    mode.add_argument("--force", action="store_true", help="overwrite generated files that were edited by hand")

    it = command("build", "compile a generated tree, and print the library's path")
    it.add_argument(
        "generated", metavar="GENERATED", nargs="?", type=Path, default=Path("generated"), help="(default: generated)"
    )
    it.add_argument(
        "-B", "--build-dir", metavar="DIR", type=Path, default=Path("build"), help="where to build (default: build)"
    )
    it.add_argument("--debug", action="store_true", help="symbols, no optimisation, and bounds checks in C++ bodies")
    add_isa(it)
    add_backward(it)
    add_cuda(it)

    it = command("explain", "show how an op is compiled, and what will be slow", takes_specs=True)
    it.add_argument("-k", dest="op", metavar="OP", required=True, help="the op, or those whose names contain this")
    it.add_argument("--passes", action="store_true", help="also show the text after each pass")
    it.add_argument("--backward", action="store_true", help="show the op's gradient, and how that is compiled")
    add_cuda(it, "show the CUDA kernels, and not the CPU's")

    it = command("test", "compare each kernel with its examples, its oracle and its other forms", takes_specs=True)
    it.add_argument("-k", dest="op", metavar="OP", help="only this op, or those whose names contain this")
    it.add_argument("--seed", type=int, default=0, help="for the random data (default: 0)")
    it.add_argument("--debug", action="store_true", help="test a build that checks the indices in C++ bodies")
    add_isa(it)
    add_backward(it)
    add_cuda(it, "test the CUDA kernels: on a GPU if there is one, and otherwise on an emulator")

    it = command("bench", "time each kernel beside the same math as standard ONNX ops", takes_specs=True)
    it.add_argument("-k", dest="op", metavar="OP", help="only this op, or those whose names contain this")
    it.add_argument("--shape", metavar="N=128,D=768", default="", help="sizes and attributes")
    it.add_argument("--threads", type=_positive, default=1, help="(default: 1)")
    it.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")
    add_isa(it)

    it = command("check", "validate a model with the project's and ONNX Runtime's schemas")
    it.add_argument("model", metavar="MODEL", type=Path)
    it.add_argument(
        "--specs", metavar="SPECS", type=Path, help="a folder or one file (default: specs, if there is one)"
    )
    it.add_argument("--fix", action="store_true", help="write a mended copy to -o")
    it.add_argument("-o", "--output", metavar="OUT", type=Path, help="where --fix writes")

    it = command("diff", "exit 1 if models made for the old specs could break")
    it.add_argument("old", metavar="OLD", help="a folder of specs, or a git revision")
    it.add_argument("new", metavar="NEW", nargs="?", type=Path, default=Path("specs"), help="(default: specs)")

    it = command("package", "build a wheel that needs neither opgen nor a compiler", takes_specs=True)
    it.add_argument("-o", "--output", metavar="DIR", type=Path, default=Path("dist"), help="where (default: dist)")
    it.add_argument(
        "--platform",
        choices=PLATFORMS,
        action="append",
        default=[],
        help="build with zig for this platform; may be repeated (default: this machine, with its compiler)",
    )
    add_backward(it)
    add_cuda(it)

    def model_command(name: str, summary: str, use_of_specs: str) -> argparse.ArgumentParser:
        added = command(name, summary)
        added.add_argument("model", metavar="MODEL", type=Path)
        added.add_argument("--specs", metavar="SPECS", type=Path, help=use_of_specs)
        feed = added.add_mutually_exclusive_group()
        feed.add_argument("--inputs", metavar="FEED.npz", type=Path, help="an array for each input of the model")
        feed.add_argument("--shape", metavar="batch=1,length=128", default="", help="sizes, for made-up data")
        added.add_argument("--threads", type=_positive, default=1, help="(default: 1)")
        return added

    it = model_command("fuse", "make a model faster, with new ops for groups of its nodes", "ops to prefer")
    it.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="for the model, specs and report")
    it.add_argument("--only-specs", action="store_true", help="write no new op, and keep every match of --specs")
    it.add_argument("--all", action="store_true", help="keep every group that gives the right values; time nothing")
    it.add_argument("--force", action="store_true", help="overwrite specs in DIR that were edited by hand")

    it = model_command("profile", "show where a model's time goes", "the custom ops that the model uses")
    it.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")

    it = model_command("compare", "exit 1 if two models give different results", "the custom ops that they use")
    it.add_argument("other", metavar="OTHER", type=Path)
    it.add_argument("--rtol", metavar="R", type=_tolerance, help="relative tolerance (default: by dtype)")
    it.add_argument("--atol", metavar="A", type=_tolerance, help="absolute tolerance (default: by dtype and values)")
    it.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")
    return parser, list(commands.choices)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 if all is well, 1 if the input is at fault or a check failed, and 2 for wrong usage."""
    argv = sys.argv[1:] if argv is None else argv
    parser, commands = _parser()
    if argv and not argv[0].startswith("-") and argv[0] not in commands:
        parser.error(f"unknown command `{argv[0]}`; {suggest(argv[0], commands)}")
    arguments = parser.parse_args(argv)
    if arguments.command == "check" and arguments.fix != (arguments.output is not None):
        parser.error("--fix and -o OUT go together")
    if arguments.command == "fuse" and arguments.only_specs and not arguments.specs:
        parser.error("--only-specs needs --specs")
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        return int(importlib.import_module(f"opgen.commands.{arguments.command}").run(arguments))
    except OpgenError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 1
