"""A saved blend's layout, by which it still loads once members and views are added."""

from collections.abc import Mapping
from typing import Any

import jax

from ucml_jax._base.errors import NewerFileError
from ucml_jax._base.text import quote
from ucml_jax.auto._blend import Blend
from ucml_jax.auto._machines import KERNELS, Machines, Names
from ucml_jax.auto._members import Machine, known_others
from ucml_jax.auto._record import Model
from ucml_jax.auto._views import SCALINGS, views_layout


def model_layout(structure: Mapping[str, list[str]]) -> Model:
    """Rebuilds a saved model's pytree, whatever today's effort levels hold.

    Args:
        structure: The model file's entry of that name: its `views`, `kernels`, machines'
            `settings`, and `others` among the members. A part that this release lacks is refused.

    Returns:
        The model with each array's axes in its place, such as `"machines landmarks"`.
    """
    others = known_others()
    known = [*SCALINGS], [*KERNELS], Machine._fields, [*others]
    for kind, valid in zip(("views", "kernels", "settings", "others"), known, strict=True):
        given = structure[kind]
        if type(given) is not list or len({n for n in given if type(n) is str}) < len(given):
            raise ValueError(f"bad {kind}")
        if unknown := [name for name in given if name not in valid]:
            raise NewerFileError(
                f"This release's {kind} lack {quote(unknown[0])}. Upgrade ucml_jax."
            )
    names = Names(*(tuple(structure[kind]) for kind in ("views", "kernels", "settings")))
    if names.settings != Machine._fields[: len(names.settings)]:
        raise ValueError("bad settings")
    axes = [f"{len(names.views)} landmarks width", f"machines {len(names.settings)}"]
    axes += ["machines", "machines landmarks", "machines"]
    return Model(
        Machines._make([views_layout(names.views), *axes, names]),
        {name: _prefixed(name, others[name].layout) for name in structure["others"]},
        Blend._make(["members"] * len(Blend._fields)),
    )


def _prefixed(name: str, layout: Any) -> Any:
    """A member's layout, with axes that no other member shares."""

    def renamed(axis: str) -> str:
        return axis if axis in ("width", "bool") or axis.isdigit() else f"{name}_{axis}"

    return jax.tree.map(lambda axes: " ".join(map(renamed, axes.split())), layout)
