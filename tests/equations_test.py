"""docs/equations.md names functions that exist, in the files that it gives."""

import inspect
import pkgutil
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_function_is_defined_in_the_file_beside_it():
    page = (ROOT / "docs/equations.md").read_text("utf-8")
    rows = re.findall(r"\| ([^|]*) \| `([\w/]+\.py)` \|$", page, re.M)
    assert len(rows) == page.count(".py` |") > 30
    for functions, file in rows:
        names = re.findall(r"`(\w+\.[\w.]+)`", functions)
        found = [inspect.unwrap(pkgutil.resolve_name(f"ucml_jax.{name}")) for name in names]
        assert {Path(inspect.getfile(each)) for each in found} == {ROOT / "ucml_jax" / file}, names
