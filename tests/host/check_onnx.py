"""Everything that the package asks of onnx, on each op's first example. compat.py runs this with pytest."""

import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import SPECS

import opgen
from opgen.analysis import analyse
from opgen.verify.compare import Judge
from opgen.verify.data import example_case
from opgen.verify.subject import Subject


@pytest.mark.parametrize("op", analyse(SPECS).project.ops, ids=lambda op: op.name)
def test_the_onnx_tools_see_through_a_node(ops, op):
    subject, case = Subject(op, ops), example_case(op, op.examples[0], op.combinations[0])
    model, results = subject.model(case, with_shapes=True), subject.run(case)
    # The schemas stay registered, since the process must also exit cleanly with them.
    opgen.register_runtime_schemas()
    ops.register_schemas()
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    onnx.checker.check_model(inferred, full_check=True)
    for output, result in zip(inferred.graph.output, results, strict=True):
        for dim, size in zip(output.type.tensor_type.shape.dim, result.shape, strict=True):
            assert dim.dim_value == size or (op.dynamic and not dim.HasField("dim_value"))
    if op.form == "compute":
        evaluated = ReferenceEvaluator(model, new_ops=ops.reference.evaluators()).run(None, case.feed)
        for other in (evaluated, subject.run(case, portable=True)):
            assert Judge(subject, case).difference(other, results) is None
