# As `okvqa`, on the bottom-up features and the authors' own inferences.
extends: okvqa
prepare: {dtype: float32}
vision: {features: bottom-up}
knowledge: {source: authors}

profiles:
  light:
    vision: {features: bottom-up}
