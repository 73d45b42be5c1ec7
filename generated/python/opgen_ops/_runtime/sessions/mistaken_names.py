"""The op names that ONNX Runtime acts on without looking at the node's domain. `make names` tries every name."""

from collections.abc import Iterable

# Each clause completes "ONNX Runtime can take it for its own `Name`, and ...".
MISTAKEN_NAMES: dict[str, str] = {
    "Add": "delete the node, or crash",
    "Cast": "delete the node, or fail to load the model",
    "Clip": "crash on a quantized model",
    "Constant": "fail to load the model",
    "Conv": "give a wrong result, or crash",
    "ConvTranspose": "quantize its weights, or crash",
    "DequantizeLinear": "fuse the node away, or crash",
    "Div": "delete the node, or crash",
    "Expand": "delete the node, or crash",
    "Gather": "crash",
    "Gemm": "quantize its weights, or crash",
    "Identity": "delete the node",
    "If": "fail to load the model",
    "MatMulInteger": "fuse the node away, or crash",
    "Mul": "delete the node, or crash",
    "NhwcFusedConv": "fail to load the model",
    "QuantizeLinear": "fuse the node away, or crash",
    "Reshape": "fuse the node away",
    "Shape": "put its input's shape in place of its result, or fail to load the model",
    "Size": "infer wrong shapes from it",
    "Squeeze": "fuse the node away",
    "Sub": "delete the node, or crash",
    "Transpose": "fuse the node away",
    "Unsqueeze": "fuse the node away",
    "Where": "crash",
    "YieldOp": "skip the node",
    # Found in the runtime's source: GroupQueryAttentionFusion, which runs only for CUDA.
    "MatMul": "fuse the node away on CUDA",
    "MatMulNBits": "fuse the node away on CUDA",
    "RotaryEmbedding": "fuse the node away on CUDA",
    # Found in the runtime's source: GatherSliceToSplitFusion takes a fourth input for an axis.
    "Slice": "crash",
}
# Mistaken only between a quantized op and its QuantizeLinear, so a spec may take these with no warning.
_MISTAKEN_IF_QUANTIZED = {"Relu": "delete the node"}
ALIASED_NAMES = frozenset([*MISTAKEN_NAMES, *_MISTAKEN_IF_QUANTIZED])


def mistaken_among(op_types: Iterable[str]) -> dict[str, str]:
    """The names that can be mistaken in a model that has these ops."""
    return MISTAKEN_NAMES | _MISTAKEN_IF_QUANTIZED if "QuantizeLinear" in op_types else MISTAKEN_NAMES
