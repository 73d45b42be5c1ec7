"""Loads a library in ONNX Runtime. It is run as a script, so that a crash cannot take the build with it.

Prints the installed runtime's own ops as JSON.
"""

import json
import sys


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def _smallest_model() -> bytes:
    """`y = Identity(x)` in protobuf's wire format, which saves importing onnx."""
    float_tensor = _field(2, _field(1, b"\x08\x01"))
    node = _field(1, b"x") + _field(2, b"y") + _field(4, b"Identity")
    graph = (
        _field(1, node)
        + _field(2, b"g")
        + _field(11, _field(1, b"x") + float_tensor)
        + _field(12, _field(1, b"y") + float_tensor)
    )
    return b"\x08\x08" + _field(7, graph) + _field(8, b"\x10\x0d")


def main(library: str) -> None:
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    own = sorted({f"{schema.domain}::{schema.name}" for schema in state.get_all_operator_schema()})
    options = onnxruntime.SessionOptions()
    try:
        options.register_custom_ops_library(library)
        # Before there is a session, which resets this for its own thread.
        if sys.float_info.min / 2 == 0:
            sys.exit("it makes the process flush subnormal numbers to zero; remove the fast-math flags from CXX")
        onnxruntime.InferenceSession(_smallest_model(), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        sys.exit(str(error))
    print(json.dumps(own))


if __name__ == "__main__":
    main(sys.argv[1])
