"""The papers' models in Flax NNX."""
