"""Bounds on a spec, far above real use, so that a runaway file is refused at once."""

FILE_BYTES = 1 << 20
YAML_DEPTH = 64
# Counted with every alias expanded.
YAML_NODES = 100_000
YAML_CHARACTERS = 4 * FILE_BYTES
NAME_LENGTH = 100
CODE_CHARACTERS = 50_000
EXPRESSION_DEPTH = 200
FORMULA_DEPTH = 50
# Operands count, and so does each side of a chained comparison.
FORMULA_TERMS = 300
GRAPH_NODES = 5_000
# A function counts once for each distinct call, and a loop each time that it is read to find its types.
EXPANDED_TERMS = 100_000
LOOP_DEPTH = 4
LOOPS_IN_A_CHAIN = 32
TYPE_COMBINATIONS = 256
# Of inputs, of outputs, of attributes and of named sizes, each.
DECLARATIONS = 64
AXES = 16
# Past this, a gradient is left to torch's ops, since its kernels would take minutes to compile.
DIFFERENTIATED_NODES = 500
