name: structure_ops
domain: test.structures
