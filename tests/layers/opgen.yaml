name: layer_ops
domain: test.layers
