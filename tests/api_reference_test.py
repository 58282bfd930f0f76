import re
from pathlib import Path

import ucml_jax
from scripts import api_reference


def test_the_page_is_current():
    stale = api_reference.PAGE.read_text("utf-8") != api_reference.page()
    assert not stale, "Run: scripts/run scripts/api_reference.py"


def test_every_public_module_is_listed_and_every_name_is_explained():
    text = api_reference.page()
    paths = Path(ucml_jax.__file__).parent.glob("[a-z]*")
    public = {path.stem for path in paths if path.suffix == ".py" or any(path.glob("__init__.py"))}
    assert set(re.findall(r"^## `ucml_jax\.(\w+)`", text, re.M)) == public - {"configs"}
    assert "| `corrected_t_test(first, second, test_ratio)` | The corrected resampled" in text
    assert "| `SIGMA2_SCALES` | The paper's grid" in text
    assert re.findall(r"^\| `(\w+).* \|  \|$", text, re.M) == []
