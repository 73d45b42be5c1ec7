"""The keys of each mapping in a spec, with their meanings. The reader and the JSON Schema both come from here."""

PROJECT_KEYS = {
    "name": "Names the library, the Python package and the torch namespace. Default: custom_ops.",
    "domain": "The ONNX domain of ops that do not give their own.",
    "package_version": "The version of the wheel. Default: 0.1.0.",
    "format": "The version of the spec language. Default: 1.",
    "functions": "`def`s that the `compute` of every op may call.",
    "cmake": "Other libraries, for every `cpp` op.",
    "targets": "What `generate` writes kernels for: cpu, and cuda if it is listed. Default: [cpu].",
}

TARGETS = ("cpu", "cuda")
CMAKE_KEYS = {
    "packages": "What to pass to `find_package`, as in ZLIB.",
    "link": "CMake targets, and the names or paths of libraries. A path is relative to opgen.yaml.",
}
OP_KEYS = {
    "name": "The ONNX op type. Its snake_case form names the Python and torch functions.",
    "domain": "The ONNX domain. Required here or in opgen.yaml.",
    "version": "The opset of the domain in which the op appeared. Default: 1.",
    "doc": "What the op does, in Markdown.",
    "types": "Type variables, each with its dtypes. One kernel exists per combination.",
    "inputs": "Name to type, in order.",
    "outputs": "Name to type, in order.",
    "attributes": "Name to attribute.",
    "dims": "Sizes given by a formula over sizes and attributes, or `dynamic`.",
    "require": "Conditions on sizes and attributes, checked before the kernel runs.",
    "compute": "The math, as assignments over named axes.",
    "cpp": "A hand-written C++ body.",
    "cuda": "A hand-written body that launches CUDA kernels. Without it, a `cpp` op stays on the CPU.",
    "prepare": "A C++ body that runs once for a node. `cpp` reads what it returns as `state`.",
    "external": "True for an op whose kernel lives elsewhere.",
    "include": "Headers for a `cpp` body, relative to the spec.",
    "sources": "C++ files that are compiled once and linked in, relative to the spec.",
    "examples": "Inputs, attributes and expected outputs. They are tested, and shown in the docs.",
    "reference": "`file.py:function` beside the spec: an independent NumPy oracle for `opgen test`.",
    "torch": "How the op relates to an existing torch op.",
}
TENSOR_KEYS = {
    "type": "`dtype[axes]`, as in `T[..., D]`.",
    "doc": "What the tensor holds, in Markdown.",
    "default": "The input may be omitted, and then reads as this value everywhere.",
    "optional": "An output that a node may leave out, or such an input of a `cpp` or `external` op.",
    "variadic": "The last input or output of a `cpp` or `external` op is one or more tensors.",
    "count": "A formula for how many tensors a variadic output has. Without it the node decides.",
    "range": "Where generated test data lies, ends included. Not checked at run time.",
}
ATTRIBUTE_KEYS = {
    "type": "The attribute's type.",
    "doc": "What the attribute means, in Markdown.",
    "default": "The value when a node leaves it out. Without one, the attribute is required.",
    "choices": "The only values allowed.",
    "min": "The lowest value allowed.",
    "max": "The highest value allowed.",
    "length": "The length of a list.",
    "dtype": "The dtype of a tensor attribute.",
    "of": "The type variable that a `dtype` attribute chooses.",
    "optional": "An attribute of an `external` op that may be absent.",
}
EXAMPLE_KEYS = {
    "inputs": "Name to nested lists. A variadic input takes a list of those.",
    "attributes": "Name to value.",
    "outputs": "Name to the expected nested lists. A variadic output takes a list of those.",
}
TORCH_KEYS = {
    "replaces": "A torch op, such as aten::searchsorted.Tensor, that exports as this op. Or a list of them.",
    "backward": "Another op of the project, which gives this one's gradient.",
}
