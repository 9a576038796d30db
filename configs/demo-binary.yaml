# The attention model on drawn pairs of scenes.
extends: binary-attention
train: {epochs: 60, patience: 20, learning_rate: 1e-3}
