# The joint embedding of section 3, on the ViT's pooler output.
extends: binary-attention
model: {kind: binary-joint}
