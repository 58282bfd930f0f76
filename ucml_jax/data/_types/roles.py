"""The columns of a table that are not features."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import find_column, quote
from ucml_jax.data._read.options import Options, as_tuple, parse_options
from ucml_jax.data._types.table import Table, read_whole


@dataclasses.dataclass(frozen=True)
class Roles:
    """The arguments of `split_table`, which describes them."""

    target: str | None = None
    drop: tuple[str, ...] = ()
    groups: str | None = None
    time: str | None = None
    keep_duplicates_together: bool = False
    drop_missing_time: bool = False

    def read(self, path: Path, options: Options) -> Table:
        """Reads a file with labels, groups and dropped columns as text, whatever they hold."""
        flags = dict.fromkeys(self.drop, "--drop") | {
            self.groups: "--groups",
            self.target: "--target",
        }
        text = {name: flag for name, flag in flags.items() if name and name != self.time}
        return read_whole(path, options, text)

    def resolve(self, table: Table) -> "Roles":
        """Spells each column as the table does, and takes the file's target if none is named."""
        names = list(table.frame.columns)
        target = self.target or table.target
        roles = Roles(
            target and find_column(target, names, "--target"),
            tuple(find_column(name, names, "--drop") for name in self.drop) + table.unused,
            self.groups and find_column(self.groups, names, "--groups"),
            self.time and find_column(self.time, names, "--time"),
            self.keep_duplicates_together,
            self.drop_missing_time,
        )
        if roles.drop_missing_time and not roles.time:
            raise InputError("--drop_missing_time needs a --time column. Name one.")
        if roles.target and roles.target in (roles.groups, roles.time):
            raise InputError(
                f"{quote(roles.target)} is the target. Give --groups or --time another column."
            )
        return roles

    @property
    def by_column(self) -> dict[str, str]:
        """The role of each column that has one."""
        named = {self.groups: "groups", self.time: "time", self.target: "target"}
        return dict.fromkeys(self.drop, "dropped") | {k: v for k, v in named.items() if k}


def parse_arguments(given: Mapping[str, Any]) -> tuple[Roles, Options]:
    """Divides keyword arguments between the columns' roles and the reading options."""
    own = {field.name for field in dataclasses.fields(Roles)}
    roles = {name: value for name, value in given.items() if name in own}
    roles["drop"] = as_tuple(roles.get("drop") or ())
    return Roles(**roles), parse_options({k: v for k, v in given.items() if k not in own})
