"""The PyTorch models, and the benchmarks behind `make compare`."""
