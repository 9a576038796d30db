"""Drawn scenes in the official formats, so that the demos need no data set."""

from preprocess.datasets.scenes.balanced import write_balanced_scenes
from preprocess.datasets.scenes.knowledge import write_knowledge_scenes

__all__ = ["write_balanced_scenes", "write_knowledge_scenes"]
