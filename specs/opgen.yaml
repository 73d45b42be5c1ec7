name: opgen_ops
domain: ai.opgen
targets: [cpu, cuda]
