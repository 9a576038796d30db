# The attention model on the same. One head learns the questions about place less reliably.
extends: demo-binary-joint
model: {kind: binary-attention, heads: 4}
