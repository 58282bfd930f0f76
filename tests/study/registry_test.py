import json

import numpy as np
import pytest

from ucml_jax import (
    InputError,
    baselines,
    data,
    hokashyap,
    linear,
    losses,
    samplers,
    transforms,
    ucml,
)
from ucml_jax.study import Contender, compare, contenders, method_names
from ucml_jax.study.methods._contender import fingerprint_of


def test_every_name_has_settings_of_its_own():
    found = contenders(method_names())
    assert {each.name for each in found} >= {"ucml", "hk", *baselines.BASELINES}
    assert len({json.dumps(fingerprint_of(each)[0]) for each in found}) == len(found)
    assert " at 0x" not in json.dumps([fingerprint_of(each)[0] for each in found])


def test_groups_expand_in_order_without_repeats():
    names = [each.name for each in contenders(["mvda", "paper", "ucml"])]
    assert names == ["mvda", "ucml", *(name for name in baselines.PAPER if name != "mvda")]


def test_images_keep_their_shape_and_vectors_try_each():
    (machine,) = contenders("ematmhks")
    assert machine.grid_for(64, (8, 8))["shape"] == [(8, 8)]
    assert machine.grid_for(10, None)["shape"] == hokashyap.matrix_shapes(10)


def test_settings_tell_records_apart_by_scaler_and_default():
    records = ucml.method(), ucml.method(scaler=transforms.min_max)
    records += (ucml.method().with_params(ridge=0.5),)
    assert len({json.dumps(fingerprint_of(Contender("mine", each))[0]) for each in records}) == 3


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("sklearn.naive_bayes:GaussianNB", "GaussianNB"),
        ("sklearn.naive_bayes.GaussianNB", "GaussianNB"),
        ("tests.study.plug_ins:centroid_record", "centroid_record"),
        ("tests.study.plug_ins:tuned_centroids", "Nearest centroid"),
    ],
)
def test_a_class_record_or_function_plugs_in(path, label):
    assert [each.label for each in contenders(path)] == [label]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ucmll", "Unknown method 'ucmll'.*ucml"),
        ("no_such_module:model", "Cannot load.*No module named"),
        ("math:pi", "must be a ucml_jax.Method or a scikit-learn classifier"),
    ],
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        contenders(name)


def halved(key, data, *, share=0.5):
    return samplers.random_under(key, data, ratio=share)


@pytest.mark.slow
def test_a_composition_is_the_method_that_its_parts_make(make_dataset):
    by_hand = Contender("by hand", samplers.compose(samplers.smote, linear.method(losses.focal)))
    methods = ["smote+focal+linear", by_hand, "linear", f"{__name__}:halved+linear"]
    named, own, plain, plugged = compare(make_dataset(), methods, num_splits=1).scores
    np.testing.assert_allclose(named, own, atol=1e-5)
    assert min(named.mean(), plugged.mean()) > plain.mean() + 0.5


@pytest.mark.parametrize(
    ("name", "searched"),
    [
        ("adasyn+network", {"ratio", "k", "learning_rate", "l2"}),
        ("smote+focal+linear", {"ratio", "k", "gamma", "alpha", "l2"}),
        ("smote+edited_neighbours+linear", {"ratio", "k", "edited_neighbours_k", "l2"}),
        ("smote+mhks", {"ratio", "smote_k", "c"}),
    ],
)
def test_a_composition_searches_the_parameters_of_all_its_parts(name, searched):
    (found,) = contenders(name)
    assert found.space.keys() == searched
    for setting in found.draw(4, None, 5, 0):
        found.method.with_params(**setting)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("smoet+linear", "Unknown sampler or loss 'smoet'.*smote"),
        ("smote+logreg", "must end in one JAX method"),
        ("focal+ucml", "only linear and network take a loss"),
        ("focal+ldam+linear", "only one"),
    ],
)
def test_a_bad_composition_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        contenders(name)


def test_a_search_draws_from_the_space_of_a_users_own_part():
    sampler = "tests.study.plug_ins:keep_all"
    (own,) = contenders(f"{sampler}+tests.study.plug_ins:squared+linear")
    space = {name: values for name, values in own.space.items() if name != "l2"}
    assert space == {"margin": [0.5, 2.0], "power": [2.0], "share": [1.0]}
    with pytest.raises(InputError, match=r"keep_all\+linear"):
        contenders(sampler)


def test_compare_takes_a_files_target_and_refuses_arrays(tmp_path):
    glass = data.load("glass4")
    glass.features.assign(kind=glass.y).to_csv(tmp_path / "a.csv", index=False)
    options = {"num_splits": 2, "workers": 0}
    found = compare(str(tmp_path / "a.csv"), ["logreg"], target="kind", **options)
    assert found.frame["roc_auc"].mean() > 0.8
    with pytest.raises(InputError, match="from_arrays"):
        compare((glass.features.to_numpy(), glass.y), ["logreg"])
