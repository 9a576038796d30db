"""Reads a config: its YAML file and those it extends, then a profile, then `--set`."""

import difflib
import re
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
import yaml

from vlc_jax.config.settings import Config
from vlc_jax.errors import InputError
from vlc_jax.files import read_text

type Tree = dict[str, Any]
SHIPPED = Path(str(resources.files("configs")))


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_config(name: str, profile: str | None = None, sets: Sequence[str] = ()) -> Config:
    """Loads a shipped config by name, or any other by path."""
    tree = _read(_locate(name, Path()))
    profiles = _mapping(tree.pop("profiles", {}), f"`profiles` in {name}")
    if profile:
        if profile not in profiles:
            known = ", ".join(profiles) or "none"
            raise InputError(f"{name} has no profile '{profile}'. It has: {known}.")
        tree = _merge(tree, _mapping(profiles[profile], f"Profile '{profile}' in {name}"))
    return _check(tree, sets, f"{name} with --set" if sets else name)


def override(config: Config, sets: Sequence[str]) -> Config:
    return _check(msgspec.to_builtins(config), sets, "--set")


def differences(old: Any, new: Any) -> dict[str, str]:
    """Maps each dotted key whose value differs to a description of the change."""
    before, after = (dict(_flatten(msgspec.to_builtins(side))) for side in (old, new))
    return {
        key: f"{key} is {after.get(key)!r}, not {before.get(key)!r}"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def _locate(name: str, folder: Path) -> Path:
    if name in shipped_names():
        return SHIPPED / f"{name}.yaml"
    if (folder / name).is_file():
        return folder / name
    raise InputError(
        f"'{name}' is neither a file nor a shipped config ({', '.join(shipped_names())})."
    )


def _read(path: Path, children: tuple[Path, ...] = ()) -> Tree:
    if path.resolve() in children:
        raise InputError(f"{path} extends itself.")
    tree = _mapping(_parse(read_text(path), str(path)), str(path))
    if parent := tree.pop("extends", None):
        return _merge(_read(_locate(str(parent), path.parent), (*children, path.resolve())), tree)
    return tree


def _parse(text: str, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:  # The second is an impossible date.
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


def _mapping(value: Any, source: str) -> Tree:
    if not isinstance(value, dict):
        raise InputError(f"{source} must hold `key: value` lines.")
    return value


def _merge(base: Tree, changes: Tree) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        both_trees = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_trees else value
    return merged


def _assignment(text: str) -> Tree:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes key=value, not '{text}'.")
    tree = _parse(value, f"The value of --set {key}")
    for part in reversed(key.strip().split(".")):
        tree = {part: tree}
    return tree


def _check(tree: Tree, sets: Sequence[str], source: str) -> Config:
    for tree_of_one in map(_assignment, sets):
        tree = _merge(tree, tree_of_one)
    tree = _merge({"model": {"kind": "vlc-bert"}}, tree)
    try:
        # Not strict, because YAML reads 1e-4 as text.
        return msgspec.convert(tree, Config, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {_explain(str(error), tree)}.") from error


def _explain(message: str, tree: Tree) -> str:
    unknown = re.search(r"unknown field `(.*?)`(?: - at `\$\.(.*)`)?", message)
    if not unknown:
        return message.replace("`$.", "`")
    key = ".".join(filter(None, (unknown[2], unknown[1])))
    key = next((full for full, _ in _flatten(tree) if full.startswith(f"{key}.")), key)
    try:
        defaults = msgspec.convert(
            {"dataset": "vqa", "model": {"kind": tree["model"]["kind"]}}, Config
        )
    except msgspec.ValidationError, TypeError:
        defaults = Config("vqa")
    known = [full for full, _ in _flatten(msgspec.to_builtins(defaults))]
    misplaced = [full for full in known if full.split(".")[-1] == key.split(".")[-1]]
    nearest = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0)[0]
    return f"unknown key '{key}'; the nearest is '{nearest}'"


def _flatten(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", list(value) if isinstance(value, tuple) else value
