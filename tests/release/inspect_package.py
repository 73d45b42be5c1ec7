"""Prints the public names of a built `opgen_ops` as JSON, each with its parameters if it is a function."""

import inspect
import json

import opgen_ops


def public_names():
    yield from ((name, getattr(opgen_ops, name)) for name in opgen_ops.__all__)
    for module in (opgen_ops.nodes, opgen_ops.reference, opgen_ops.torch):
        for name, value in vars(module).items():
            # What a module merely imports is not its own.
            if not name.startswith("_") and getattr(value, "__module__", "").startswith("opgen_ops"):
                yield f"{module.__name__.rpartition('.')[2]}.{name}", value


def parameters(value):
    found = inspect.signature(value).parameters.values() if callable(value) else []
    return [[each.name, each.kind.name, None if each.default is each.empty else repr(each.default)] for each in found]


print(json.dumps({name: parameters(value) for name, value in public_names()}))
