import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "studies.md"


def test_the_manuals_examples_run(smoke, tmp_path, monkeypatch):
    config, plug_in, script = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    names = {}
    exec(plug_in + script, names)
    assert not names["results"].frame["failed"].any()

    (tmp_path / "mine.py").write_text(plug_in)
    (tmp_path / "settings.py").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    flags = "--methods=mine:knn", "--dataset=glass5", "--workers=0"
    status, printed, _ = smoke("reproduce", f"--config={tmp_path / 'settings.py'}", *flags)
    assert status == 0
    assert "over 10 stratified half splits" in printed
    assert "k-NN measured" in printed
