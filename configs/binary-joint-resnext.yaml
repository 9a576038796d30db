# The joint embedding on ResNeXt-101's pooled features.
extends: binary-joint
vision: {features: grid, grid: 1}
