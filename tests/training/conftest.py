import pytest

from tests.training.runs import sets


@pytest.fixture(scope="session")
def training(tiny_config, tiny_records):
    """Makes the arguments that train the tiny model into a folder."""

    def arguments(out, *settings, records=tiny_records):
        return [
            "train",
            tiny_config,
            "--records",
            str(records),
            "--out",
            str(out),
            *sets(*settings),
        ]

    return arguments
