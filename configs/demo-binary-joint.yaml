# The joint embedding on drawn pairs of scenes.
extends: binary-joint
train: {epochs: 60, patience: 20, learning_rate: 1e-3}
