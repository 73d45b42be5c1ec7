"""`torch.library.opcheck` through the backward pass of every op: `pytest tests/slow_torch_opcheck.py`."""

import pytest
from test_torch_catalogue import DIFFERENTIABLE, opcheck


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_opcheck_with_gradients(ops, name):
    opcheck(ops, name, gradients=True)
