"""Libraries that nvcc has built, on a machine that needs no GPU, and what is said where a build cannot be made."""

import sys
import zipfile

import pytest
from compiling import small
from host.fatbin import images_in
from support import ROOT, opgen_command, python, twofold, write_specs

from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.emit.cuda.sources import CUDA_CPP
from opgen.errors import Fault
from opgen.targets.cuda import CUDA
from opgen.toolchain import cuda

SPECS = ROOT / "tests" / "cuda"


def _has_nvcc():
    try:
        return bool(cuda.nvcc())
    except Fault:
        return False


@pytest.mark.skipif(not _has_nvcc(), reason="needs nvcc")
def test_a_wheel_has_every_architecture_and_runs_on_the_cpu_with_no_driver(tmp_path):
    result = opgen_command("package", SPECS, "--cuda", "--no-backward", "-o", tmp_path)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert "libcu" not in result.stdout
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert any(name.endswith("licenses/NOTICE.cuda") for name in wheel.namelist())
    library = tmp_path / "site/cuda_ops/libcuda_ops.so"
    assert images_in(library) == {"sm_75", "sm_80", "sm_90", "compute_75"}
    assert b"emulator" not in library.read_bytes()
    code = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import numpy as np, cuda_ops
        from support import run_op

        x = np.ones((2, 3), np.float32)
        print(cuda_ops.devices(), run_op(cuda_ops, "row_sums", x, None), run_op(cuda_ops, "total", x[0]))
    """
    assert python(code, tmp_path / "site") == "('cpu', 'cuda') [4. 4.] 3.0\n"


def test_only_the_setting_writes_cuda_and_a_tree_without_it_says_so(tmp_path):
    write_specs(tmp_path / "specs", "plain", twofold())
    assert opgen_command("generate", cwd=tmp_path).returncode == 0
    assert not list(tmp_path.rglob("*.cu*"))
    result = opgen_command("build", "--cuda", cwd=tmp_path)
    assert result.returncode == 1 and "has no CUDA kernels" in result.stderr and "targets: [cpu, cuda]" in result.stderr
    (tmp_path / "specs/opgen.yaml").write_text("name: plain\ndomain: test\ntargets: [cpu, cuda]\n")
    assert opgen_command("generate", cwd=tmp_path).returncode == 0
    assert (tmp_path / "generated/cpp/ops/twofold/kernel.cu").is_file()
    assert not list(tmp_path.rglob("emulator*"))


def test_a_tensor_with_a_repeated_size_counts_towards_64_bit_offsets():
    program = small("a: N, P, Q; b: N, P, D", "N", "y = sum(a, P, Q) + sum(b, P, D)", "dims: {P: 4096, Q: 4096}")
    assert "will_count_to({N * 4096 * 4096, N * 4096 * D" in math_kernel_source(program, CUDA, CUDA_CPP)


def test_a_missing_nvcc_is_named_with_what_mends_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(Fault, match=r"(?s)nvcc was not found.*opgen\[cuda\]"):
        cuda.nvcc()


def test_cuda_is_not_cross_built():
    result = opgen_command("package", SPECS, "--cuda", "--no-backward", "--platform", "linux-aarch64")
    assert result.returncode == 1 and "built on Linux, for this machine" in result.stderr


_BODY = "name: Op\ninputs: {{x: '{dtype}[N]'}}\noutputs: {{y: 'float32[N]'}}\n{form}\ncuda: return;\n"


@pytest.mark.parametrize(
    ("settings", "spec", "message"),
    [
        ("targets: [cpu, cudda]", twofold(), "unknown target `cudda`"),
        ("targets: [cuda]", twofold(), "must list `cpu`"),
        ("", _BODY.format(dtype="float32", form="compute: y = x"), "`cuda` goes with a `cpp` body"),
        ("", _BODY.format(dtype="string", form="cpp: return;"), "`x` may hold strings"),
    ],
)
def test_a_faulty_spec_names_its_cause(tmp_path, settings, spec, message):
    write_specs(tmp_path, "faulty", spec, **{"opgen.yaml": f"domain: test\n{settings}\n"})
    result = opgen_command("generate", tmp_path, "-o", tmp_path / "out")
    assert result.returncode == 1 and message in result.stderr
