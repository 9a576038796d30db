# The attention model on drawn pairs of scenes.
extends: binary-attention
train: {epochs: 120, patience: 30, learning_rate: 7e-4}
