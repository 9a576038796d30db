from pathlib import Path

import pytest
import yaml

from preprocess.datasets.scenes import write_knowledge_scenes
from preprocess.prepare import prepare
from tests.tiny import write_tiny_pipeline
from vlc_jax.config import load_config
from vlc_jax.records.reader import Records


@pytest.fixture(scope="session")
def pipeline_config(tmp_path_factory, tiny_bert, tiny_config):
    """The path of a config that runs every stage on tiny models."""
    folder = tmp_path_factory.mktemp("models")
    config = yaml.safe_load(Path(tiny_config).read_text()) | write_tiny_pipeline(folder, tiny_bert)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    write_knowledge_scenes(folder, train=40, val=4)
    # Answers that the tiny generator's sentences can hold, so that the selector has pairs.
    labels = folder / "okvqa/mscoco_train2014_annotations.json"
    labels.write_text(
        labels.read_text()
        .replace('"answer": "', '"answer": "symbol ')
        .replace('"answer":"', '"answer":"symbol ')
    )
    return folder


@pytest.fixture(scope="session")
def records(tmp_path_factory, pipeline_config, scenes, cache):
    folder = tmp_path_factory.mktemp("prepared")
    prepare(load_config(str(pipeline_config)), scenes, folder, cache)
    return Records(folder)
