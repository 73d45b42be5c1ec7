name: cuda_ops
domain: test.cuda
targets: [cpu, cuda]
