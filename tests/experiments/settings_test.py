"""How flags and configs become a study's settings, and JAX's."""

import pytest
from absl import flags

from ucml_jax import InputError, data, study
from ucml_jax._runtime import settings as _runtime
from ucml_jax._runtime.command_line import own_flags
from ucml_jax.cli import _fit


@pytest.fixture
def settings(monkeypatch, write_config):
    monkeypatch.setattr(_runtime, "configure_jax", lambda: None)

    def start(command, *arguments, **config):
        try:
            defined = study.flags.define(command)
            if "ratios" in defined.defaults:
                study.flags.define_list("ratios", defined.defaults["ratios"], "")
            defined.parse([command, write_config(**config), *arguments])
            return defined.load()
        finally:
            flags.FLAGS.remove_flag_values(own_flags(flags.FLAGS))

    return start


def test_the_default_suite_is_thirty_sets_that_exist(settings):
    names = settings("suite")["dataset"]
    assert len(set(names) & set(data.dataset_names())) == len(names) == 30


def test_repeated_lists_add_up_and_replace_the_configs(settings, tmp_path):
    (tmp_path / "a,b.csv").touch()
    uses = "--methods=hk,svc --methods=mhks --metrics=f1 --metrics=mcc --ratios=2 --ratios=4"
    files = "--dataset=pc1,glass4", f"--dataset={tmp_path / 'a,b.csv'}"
    config = settings("imbalance_ratio", *uses.split(), *files, methods=["logreg"])
    assert config["methods"] == ["hk", "svc", "mhks"]
    assert (config["metrics"], config["ratios"]) == (["f1", "mcc"], ["2", "4"])
    assert config["dataset"] == ["pc1", "glass4", str(tmp_path / "a,b.csv")]


def test_folds_are_spelt_as_in_fit_too(settings):
    assert settings("compare", "--folds=3", num_folds=4)["num_folds"] == 3


def test_a_config_may_hold_none_and_families(settings):
    given = dict.fromkeys(["scheduler", "workers", "timeout", "store", "tune_threshold"])
    given |= {"families": {"shuttle": ["shuttle"]}}
    assert settings("suite", **given).items() >= given.items()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"seed": None}, "seed cannot be None"),
        ({"methods": 3}, "methods must be a list"),
        ({"families": {"wine": "winequality"}}, "families must be a dict like"),
        ({"grids": {"svc": [1, 10]}}, "grids must be a dict like"),
        ({"suite": ["pc1"]}, "suite must be a dict like"),
    ],
)
def test_a_setting_of_the_wrong_kind_is_refused(settings, config, message):
    with pytest.raises(InputError, match=message):
        settings("suite", **config)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1x2", (1, 2)), ("(64, 32)", (64, 32)), ("[8]", (8,)), ("3", 3), ("1e-3", 0.001)],
        *[("TRUE", True), ("none", None), ("rbf", "rbf"), ("'L2'", "L2"), ("inf", "inf")],
    ],
)
def test_param_and_grid_read_a_value_alike(settings, text, value):
    (in_grid,) = settings("sweep", f'--grid=p="{text}"')["grid"]["p"]
    assert repr(in_grid) == repr(_fit._params([f"p={text}"], {"p": 0})["p"]) == repr(value)
