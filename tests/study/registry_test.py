import json

import pytest

from ucml_jax import InputError, baselines, hokashyap, transforms, ucml
from ucml_jax.study import Contender, contenders, method_names


def test_every_name_has_settings_of_its_own():
    found = contenders(method_names())
    assert {each.name for each in found} >= {"ucml", "hk", *baselines.BASELINES}
    assert len({json.dumps(each.fingerprint()[0]) for each in found}) == len(found)
    assert " at 0x" not in json.dumps([each.fingerprint()[0] for each in found])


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
    assert len({json.dumps(Contender("mine", each).fingerprint()[0]) for each in records}) == 3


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
