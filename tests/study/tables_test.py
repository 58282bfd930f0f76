import csv
import shutil
import subprocess

import markdown
import pandas as pd
import pytest

from ucml_jax import data
from ucml_jax.study import Protocol, output
from ucml_jax.study.analysis import corrected_t_test
from ucml_jax.study.output import TextTable

AWKWARD = [
    "[a] & b_1 100% #2",
    r"$\frac{$ \input{x} ^~",
    "=1+1",
    "a|b <i>*c*</i>",
    "é ß ł 数据 þ\n±",
]
TABLE = TextTable(
    "t", "σ² / σ₀² χ² × " + AWKWARD[1], ["Name", "F1"], [[a, "< 0.5"] for a in AWKWARD]
)


def test_markdown_and_csv_keep_text_as_text(tmp_path):
    TABLE.save(tmp_path)
    assert r"| a\|b \<i\>\*c\*\</i\> | \< 0.5 |" in (tmp_path / "t.md").read_text("utf-8")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        names = [row["Name"] for row in csv.DictReader(file)]
    assert names == [name.replace("=", "'=") for name in AWKWARD]


def test_latex_escapes_commands():
    assert r"\$\textbackslash{}frac\{\$ \textbackslash{}input\{x\}" in TABLE.latex()


def test_latex_keeps_latin_letters_and_numbers_those_that_it_cannot_set():
    table = TextTable("t", "cafe\u0301 Țară – 5 °C ę 数", ["Name"], [])
    assert r"{café Țară – 5 °C {\fontencoding{T1}\selectfont ę} (U+6570)}" in table.latex()


@pytest.mark.parametrize(
    ("metric", "title"),
    [("macro_roc_auc", "Macro ROC AUC"), ("tuned_gmean", "Tuned G-mean"), ("f1", "F1")],
)
def test_a_metric_is_spelt_as_the_field_spells_it(metric, title):
    assert output.metric_title(metric) == title


def test_a_difference_that_rounds_to_zero_is_not_negative():
    test = corrected_t_test(pd.Series([0.4, 0.6]), pd.Series([0.6, 0.4001]), 1)
    assert output.format_difference(test).startswith("+0.000 ± ")


def test_a_caption_counts_positives_or_classes():
    two, six = (Protocol().trial(data.load(n, multiclass=True)) for n in ("glass5", "dermatology"))
    assert output.trial_title(two).startswith("glass5: 9 positives in 214 rows;")
    assert output.trial_title(six).startswith(f"dermatology: 6 classes in {len(six.dataset.y)} ")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_text(tmp_path):
    letters = "".join(map(chr, [*range(1, 0x250), *range(0x2000, 0x2130)]))
    lines = [letters[start : start + 20] for start in range(0, len(letters), 20)]
    every = TextTable("u", "Letters", ["Text"], [[line] for line in lines], AWKWARD)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    source = "\n".join([preamble, TABLE.latex(), every.latex(), r"\end{document}"])
    (tmp_path / "page.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-800:]


@pytest.mark.slow
def test_figures_draw_text_that_would_be_broken_mathematics(tmp_path):
    name = r"$\frac{$ 数据"
    figure = output.strip_plot(pd.DataFrame({"method": name, "f1": [0.2, None, 0.4]}), ["f1"], name)
    output.save_figure(figure, tmp_path, "f")
    assert {text.get_text() for text in figure.axes[0].texts} == {"2 of 3"}
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")


def test_a_frame_becomes_a_table():
    frame = pd.DataFrame({"mean": [0.12345, None], "count": [3, 0]}, pd.Index(["a", "b"], name="m"))
    table = TextTable.from_frame(frame, "t", "Title", digits=2)
    assert table.header == ["m", "mean", "count"]
    assert table.rows == [["a", "0.12", "3"], ["b", "undefined", "0"]]


def test_a_report_keeps_files_apart_and_inside_its_folder(tmp_path):
    report = output.Report(tmp_path, "r", {"a": "5 supplied folds", "b": "2 halves"})
    for name in ("../Up", "up", "up"):
        report.add_table(TextTable(name, "Title", ["x"], [[name]]))
    assert sorted(path.name for path in tmp_path.rglob("*.txt")) == [
        "up.txt",
        "up_.txt",
        "up__.txt",
    ]
    assert "5 supplied folds on a; 2 halves on b." in (tmp_path / "tables/up.txt").read_text()


@pytest.mark.parametrize("note", ["1. first", "- item", "+ item", "---", "2) second"])
def test_a_note_starts_no_list_or_rule(note):
    page = markdown.markdown(TextTable("t", "T", ["a"], [], [note]).markdown())
    assert page.endswith(f"<p>{note}</p>")
