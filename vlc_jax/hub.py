"""Finds the files of a pretrained model, which is a folder or a name on Hugging Face."""

from pathlib import Path

from vlc_jax.errors import InputError


def model_file(model: str, file: str, setting: str) -> Path:
    """`setting` is the config key that named the model."""
    if Path(model).is_dir():
        if not (Path(model) / file).is_file():
            raise InputError(f"{setting}: the folder {model} has no {file}.")
        return Path(model) / file

    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(model, file))
    except (OSError, ValueError, huggingface_hub.errors.HfHubHTTPError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{setting}: '{model}' is not a folder, and Hugging Face gave no {file} for it: {cause}"
        ) from error
