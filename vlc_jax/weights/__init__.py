"""Name tables between PyTorch files and the Flax models."""
