name: benchmark_ops
domain: ai.opgen.benchmarks
