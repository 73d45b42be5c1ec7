name: opgen_ops
domain: ai.opgen
