"""Finding an experiment's settings: `common.py`, then its own file, then the user's."""

import runpy
from pathlib import Path
from typing import Any

import ucml_jax
from ucml_jax._errors import InputError, unknown_name

EXPERIMENTS = (
    "reproduce",
    "sweep",
    "ablation",
    "imbalance_ratio",
    "sigma",
    "suite",
    "compare",
    "parts",
)


def folder() -> Path:
    """Where the configs are: inside the package once it is installed, and beside it in a clone."""
    package = Path(ucml_jax.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def defaults(experiment: str) -> dict[str, Any]:
    """An experiment's settings when the user changes none."""
    return _read(folder() / "common.py") | _read(folder() / f"{experiment}.py")


def changes(experiment: str, name_or_path: str) -> dict[str, Any]:
    """The settings in a further config. A section named for an experiment applies to it alone."""
    path = Path(name_or_path)
    if not path.suffix:
        path = folder() / f"{name_or_path}.py"
    if not path.is_file():
        raise InputError(f"There is no config {name_or_path}. Give smoke, or a Python file's path.")
    config = _read(path)
    sections = {name: config.pop(name, {}) for name in (*EXPERIMENTS, "benchmark")}
    _check_dict(experiment, sections[experiment], "{'num_splits': 5}")
    config |= sections[experiment]
    known = defaults(experiment)
    for name in config.keys() - known.keys():
        raise unknown_name(f"setting in {path.name}", name, known)
    _check_dict("grids", config.get("grids", {}), "{'svc': {'C': [1, 10]}}", dict)
    _check_dict("families", config.get("families", {}), "{'wine': ['winequality']}", list | tuple)
    return config


def _check_dict(name: str, setting: Any, example: str, item_type: Any = object) -> None:
    if not isinstance(setting, dict) or not all(isinstance(v, item_type) for v in setting.values()):
        raise InputError(f"The config's {name} must be a dict like {example}, not {setting!r}.")


def _read(path: Path) -> dict[str, Any]:
    try:
        return runpy.run_path(str(path))["get_config"]().to_dict()
    except Exception as error:  # The user's file can raise anything.
        raise InputError(
            f"Cannot read the config {path}: {type(error).__name__}: {error}. "
            "It must define get_config(), which returns an ml_collections.ConfigDict."
        ) from error
