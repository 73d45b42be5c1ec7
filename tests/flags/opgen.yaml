name: flag_ops
domain: test.flag_ops
