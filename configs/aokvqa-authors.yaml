# As `aokvqa`, on the bottom-up features and the authors' own inferences.
extends: aokvqa
prepare: {dtype: float32}
vision: {features: bottom-up}
knowledge: {source: authors}

profiles:
  light:
    vision: {features: bottom-up}
