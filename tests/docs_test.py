"""Runs the examples in the README and the core's manual pages, and checks what they produce."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ucml_jax import Status, ucml

ROOT = Path(__file__).parent.parent


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def run_examples(page, without=None):
    names = {}
    for block in blocks_of(page):
        if block != without:
            exec(block, names)
    return names


@pytest.mark.slow
def test_readme():
    example = blocks_of("README.md")[1]  # examples_test.py runs this one.
    _, code = (ROOT / "examples/focal_smote.py").read_text("utf-8").split("\n", 1)
    assert example.split() == code.split()
    names = run_examples("README.md", without=example)
    x, y, test = names["x"], names["y"], names["test"]
    model, _ = ucml.fit(names["sets"], ucml.Params(sigma2=2.0))
    expected = roc_auc_score(y[test], ucml.vote_share(model, x[test]))
    assert names["aucs"].shape == (7,)
    assert float(names["aucs"][0]) == pytest.approx(expected, abs=0.01)
    assert expected > 0.85
    assert names["labels"][y[test]].mean() > 0.5 > names["labels"][~y[test]].mean()


@pytest.mark.slow
def test_ucml_page():
    names = run_examples("docs/ucml.md")
    assert names["is_rare"].mean() > 0.85
    with jax.enable_x64():  # One row's nearest distances differ by 2e-6, below float32's error.
        exact = run_examples("docs/ucml.md")
        model, _ = ucml.fit(exact["sets"], ucml.Params(exact["sigma2"]))
        expected = np.asarray(ucml.vote_share(model, exact["x"][~exact["train"]]))
    np.testing.assert_array_equal(exact["votes"], expected)
    assert np.abs(np.asarray(names["votes"]) - expected).max() < 1.5 / names["v"]  # One set's vote.
    plain = names["s"], ucml.between_scatter(names["sets"], names["v"]), names["h"], names["ridge"]
    assert Status(int(ucml.solve_dense(*plain).status)).label == "indefinite"
    assert names["predicted"].tolist() == [0, 1, 2]
    assert Status(int(names["own_info"].status)).label in ("ok", "cost_capped")


@pytest.mark.slow
def test_hokashyap_page():
    names = run_examples("docs/hokashyap.md")
    assert (names["is_rare"] == names["y"]).mean() > 0.8
    np.testing.assert_allclose(names["objectives"][-1], names["info"].objective, rtol=0.05)
    assert np.mean((names["method"].score(names["own_model"], names["x"]) > 0) == names["y"]) > 0.8
    assert roc_auc_score(names["threes"].y[600:], names["three_scores"]) > 0.95
    assert 1 < np.linalg.matrix_rank(names["picture"], 1e-4) <= 3
    loss, ones = names["validation_loss"], np.ones(6)
    change = loss(names["s"], 0.11, ones) - loss(names["s"], 0.09, ones)
    np.testing.assert_allclose(names["by_c"], change / 0.02, rtol=0.05)


@pytest.mark.slow
def test_kernels_page():
    names = run_examples("docs/kernels.md")
    assert names["is_rare"][names["y"]].mean() > 0.8
    assert names["is_rare"][~names["y"]].mean() < 0.1


@pytest.mark.slow
def test_sweeps_page():
    names = run_examples("docs/sweeps.md")
    assert names["result"].metrics["gmean"].shape == (10, 3, 2, 2)
    assert names["searched"].metrics["roc_auc"].shape == (10, 3, 8)
    chosen, y, test = names["chosen"], names["y"], names["halves"].test[0]
    assert roc_auc_score(y[test], chosen.scores[0, test]) > 0.85
    top = np.argsort(-names["by_hits"].scores[0, test], kind="stable")[:20]
    assert names["by_hits"].metrics["hits"][0] == y[test][top].sum()


@pytest.mark.slow
def test_samplers_page():
    names = run_examples("docs/samplers.md")
    at_low_ratio, at_parity = names["recall"].mean((0, 2, 3))
    assert at_low_ratio + 0.1 < at_parity
    assert np.bincount(names["new_y"]).tolist() == [1449, 724]


@pytest.mark.slow
def test_losses_page():
    curves = run_examples("docs/losses.md")["curves"]
    assert curves.shape == (5, 2, 2, 20)
    assert (curves[..., -1] < curves[..., 0]).all()


def test_columns_page():
    names = run_examples("docs/columns.md")
    assert np.array_equal(names["typed"], names["spelled"])
    assert names["model"].predict(names["rows"]).tolist() == names["fraud"]


@pytest.mark.slow
def test_classes_page():
    assert run_examples("docs/classes.md")["result"].metrics["balanced_accuracy"].mean() > 0.8


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
