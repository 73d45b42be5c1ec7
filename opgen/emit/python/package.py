"""Every file of a library's Python package."""

from __future__ import annotations

import functools
from typing import Any

from opgen.analysis import Library
from opgen.emit.python import spelling
from opgen.emit.python.definition import definition_source
from opgen.emit.rendering import Files, render, runtime_files
from opgen.spec.model import Op
from opgen.spec.names import code_name


def has_in_place_form(op: Op) -> bool:
    """Whether the only output has the first input's type and shape."""
    if len(op.outputs) != 1 or not op.inputs or op.inputs[0].omittable or any(tensor.variadic for tensor in op.tensors):
        return False
    first, output = op.inputs[0], op.outputs[0]
    same_axes = [item.text for item in first.shape] == [item.text for item in output.shape]
    return op.has_torch_form and first.dtype == output.dtype and same_axes and not op.dynamic.intersection(output.axes)


def python_files(library: Library) -> Files:
    project = library.project
    root = f"python/{project.name}"
    files = runtime_files("python", f"{root}/_runtime", ".py")
    files[f"{root}/py.typed"] = ""
    ops = [program.op for program in library.programs]
    for program in library.programs:
        files[f"{root}/_ops/{program.op.snake_name}_op.py"] = definition_source(program)
    modules = sorted(f"{op.snake_name}_op" for op in ops)
    files[f"{root}/_ops/__init__.py"] = render("python/ops.py", project=project, ops=ops, modules=modules)
    files[f"{root}/__init__.py"] = render("python/init.py", project=project)
    functions = [_function(op) for op in ops]
    for module in ("nodes", "reference", "torch"):
        source = functools.partial(
            render, f"python/{module}.py", functions=functions, spelling=spelling, builtin=spelling.builtins_among(ops)
        )
        text = source(imports_builtins=False)
        files[f"{root}/{module}.py"] = source(imports_builtins=True) if "_builtins." in text else text
    return files


def _torch_arguments(op: Op) -> list[str]:
    """What the torch function passes to the dispatcher."""
    packing = {kind: f"_arguments.{kind}_attribute({{}})" for kind in ("strings", "dtype")}
    packing["tensor"] = "*_arguments.tensor_attribute({})"
    return [
        *(("_arguments.tensor_list({})" if each.variadic else "{}").format(code_name(each.name)) for each in op.inputs),
        *(packing.get(each.type, "{}").format(code_name(each.name)) for each in op.attributes),
    ]


def _function(op: Op) -> dict[str, Any]:
    attributes = [code_name(attribute.name) for attribute in op.attributes]

    def free(name: str) -> str:
        return name if name not in attributes else free(f"{name}_")

    return {
        "op": op,
        "definition": f"_ops.{op.snake_name}_op.OP",
        "inputs": [code_name(tensor.name) for tensor in op.inputs],
        "torch_arguments": _torch_arguments(op),
        "packs_arguments": any("(" in argument for argument in _torch_arguments(op)),
        "attributes": list(zip(op.attributes, attributes, strict=True)),
        "node_parameters": {name: free(name) for name in ("inputs", "outputs", "name", "unknown")},
        "has_several_outputs": len(op.outputs) > 1 or bool(op.parts),
        "has_torch_form": op.has_torch_form,
        "has_in_place_form": has_in_place_form(op),
    }
