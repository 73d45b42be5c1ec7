"""The calls that the pinned headers lack, against the header of a release that declares them."""

import dataclasses
import re
import subprocess

import pytest

from opgen.resources import PACKAGE
from opgen.toolchain.headers import ONNX_RUNTIME, include_folder
from opgen.toolchain.programs import compiler

NEWER = dataclasses.replace(
    ONNX_RUNTIME,
    title="ONNX Runtime 1.24.2",
    variable="OPGEN_NEWER_ORT_INCLUDE",
    package="onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda",
    sha256="b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c",
    kept_sha256="2b028425a5fdbb193b3b6383aba5b23fcc60009e5d7c73ad2ddf595bdb0ac0c8",
)
HEADER = PACKAGE / "runtime/cpp/opgen/host/ort_newer.h"
CHECKS = r"""
#include <cstddef>
#include <type_traits>

#define CHECK(name, since, place, ...)                                                    \
  static_assert(offsetof(OrtApi, name) == place * sizeof(void*), "another place");        \
  static_assert(std::is_convertible_v<decltype(OrtApi::name), decltype(opgen::ort::NewerApi::name)>, "another type");
OPGEN_NEWER_CALLS(CHECK)
"""


def complaints(header):
    command = [*compiler(), "-std=c++17", "-fsyntax-only", "-w", "-isystem", include_folder(NEWER), "-x", "c++", "-"]
    # No small package has a header with this one. tests/test_signatures.py makes the call, in the real runtime.
    declared = re.sub(r"\\\n *CALL\(KernelInfoGetAttributeArray_string.*", "", header)
    source = declared.replace("#pragma once", "") + CHECKS
    return subprocess.run(command, input=source, capture_output=True, text=True, timeout=120, check=False).stderr


def test_each_call_has_the_place_and_the_type_that_the_runtime_declares():
    assert complaints(HEADER.read_text()) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "message"), [("414", "413", "another place"), ("size_t*)", "int*)", "another type")]
)
def test_a_wrong_entry_is_caught(right, wrong, message):
    assert message in complaints(HEADER.read_text().replace(right, wrong))


def test_no_other_file_reaches_past_the_pinned_table():
    sources = [path for path in HEADER.parent.iterdir() if path != HEADER]
    asked = {line.split("GetApi(")[1].split(")")[0] for path in sources for line in path.open() if "GetApi(" in line}
    assert asked <= {"", "1", "ort::kApiVersion"}
