"""The competing methods by name, each with the grid that makes it a fair opponent."""

import dataclasses

from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ucml_jax._base.method_entry import MethodEntry
from ucml_jax.baselines._csmlp import CSMLPClassifier
from ucml_jax.baselines._dubey import DubeyClassifier
from ucml_jax.baselines._eusboost import EUSBoostClassifier
from ucml_jax.baselines._fuzzy_svms import (
    BFSVMClassifier,
    EFSVMClassifier,
    FSVMCILClassifier,
    FSVMClassifier,
)
from ucml_jax.baselines._gsvm_ru import GSVMRUClassifier
from ucml_jax.baselines._lightgbm import TunedLightGBMClassifier, default_lightgbm
from ucml_jax.baselines._multiset import mcca, mvda
from ucml_jax.baselines._optional_boosters import default_catboost, default_xgboost
from ucml_jax.baselines._oversampling import MWMOTEClassifier, SMOTEClassifier
from ucml_jax.baselines._rusboost import RedrawnRUSBoostClassifier
from ucml_jax.baselines._self_paced import SelfPacedClassifier
from ucml_jax.baselines._spaces import SPACES
from ucml_jax.baselines._weob2 import WEOB2Classifier

_WEIGHT_DECAYS = (1e-2, 1e-3, 5e-2)
_DEFAULTS = "Library defaults."
_BALANCED = "Library defaults with balanced class weights."
_NATIVE = "Library defaults, with its own handling of categories and gaps."

_PAPER = {
    "mcca": MethodEntry(
        "MCCA",
        mcca,
        {"ridge": (1e-3, 1e-1), "component_share": (1.0, 0.5, 0.25)},
        "MAXVAR on UCML's sets, with rows paired by position; then UCML's vote.",
    ),
    "mvda": MethodEntry(
        "MvDA",
        mvda,
        {"ridge": (1e-3, 1e-2, 1e-1, 1.0)},
        "On UCML's sets. Two classes leave one component, so neighbours are Euclidean.",
    ),
    "mwmote": MethodEntry(
        "MWMOTE",
        lambda: MWMOTEClassifier(CSMLPClassifier()),
        {"estimator__weight_decay": _WEIGHT_DECAYS},
        "Oversamples until the classes are level, then fits a small network of our choice.",
    ),
    "csmlp": MethodEntry(
        "CSMLP",
        CSMLPClassifier,
        {"hidden_units": (3, 6), "weight_decay": _WEIGHT_DECAYS},
        "At most 30 Levenberg-Marquardt steps, with a weight decay of our own.",
    ),
    "weob2": MethodEntry(
        "WEOB2",
        WEOB2Classifier,
        note="One shuffled pass; members are random-feature networks that learn by least squares.",
    ),
    "dubey": MethodEntry(
        "Dubey et al.",
        DubeyClassifier,
        note="Thirty SVMs that vote; it validates their C and its number of features itself.",
    ),
    "gsvm_ru": MethodEntry(
        "GSVM-RU",
        GSVMRUClassifier,
        {"C": (1.0, 10.0), "class_weight": ("balanced", None)},
        "RBF SVMs, with class weights or without; granules are chosen by 3-fold G-mean.",
    ),
    "eusboost": MethodEntry(
        "EUSBoost",
        EUSBoostClassifier,
        note="The paper's search budget, with CART in place of C4.5.",
    ),
    "jia": MethodEntry(
        "Jia et al. (stand-in)",
        lambda: SMOTEClassifier(CSMLPClassifier(), borderline=True, undersample=True),
        {"estimator__weight_decay": _WEIGHT_DECAYS},
        "Not their method, whose rules we could not obtain: Borderline-SMOTE2, edited nearest "
        "neighbours on the majority, and a small network.",
    ),
}

_FUZZY_SVMS = {
    "fsvm": MethodEntry(
        "FSVM",
        FSVMClassifier,
        {"C": (10.0, 100.0, 1000.0)},
        "As published, it does not balance the classes.",
    ),
    "bfsvm": MethodEntry(
        "B-FSVM",
        BFSVMClassifier,
        {"C": (1.0, 10.0)},
        "Memberships from a balanced logistic regression; copies lighter than 0.05 are left out.",
    ),
    "fsvm_cil": MethodEntry(
        "FSVM-CIL",
        FSVMCILClassifier,
        {"C": (3.0, 30.0), "distance": ("own_centre", "hyperplane")},
        "Tuned over two of the paper's six memberships, both with exponential decay.",
    ),
    "efsvm": MethodEntry(
        "EFSVM",
        EFSVMClassifier,
        {"C": (10.0, 100.0, 1000.0)},
        "It does not balance the classes: a majority row keeps at least 0.55 of its weight.",
    ),
}

_PEERS = {
    "logreg": MethodEntry(
        "Logistic regression",
        lambda: LogisticRegression(class_weight="balanced", max_iter=1000),
        note=_BALANCED,
    ),
    "svc": MethodEntry("SVM", lambda: SVC(class_weight="balanced"), note=_BALANCED),
    "extra_trees": MethodEntry(
        "Extra trees",
        lambda: ExtraTreesClassifier(400, class_weight="balanced"),
        note="400 trees with balanced class weights.",
    ),
    "lightgbm": MethodEntry("LightGBM", default_lightgbm, note=_NATIVE, columns="native"),
    "lightgbm_weighted": MethodEntry(
        "LightGBM (weighted)",
        lambda: default_lightgbm().set_params(class_weight="balanced"),
        note=_BALANCED,
        columns="native",
    ),
    "lightgbm_tuned": MethodEntry(
        "LightGBM (tuned)",
        lambda: TunedLightGBMClassifier(default_lightgbm()),
        note="The best of 20 random trials × 5 folds by average precision.",
        columns="native",
    ),
    "catboost": MethodEntry("CatBoost", default_catboost, note=_NATIVE, columns="native"),
    "xgboost": MethodEntry("XGBoost", default_xgboost, note=_NATIVE, columns="native"),
    "xgboost_weighted": MethodEntry(
        "XGBoost (weighted)", lambda: default_xgboost("balanced"), note=_BALANCED, columns="native"
    ),
    "balanced_rf": MethodEntry(
        "Balanced random forest", BalancedRandomForestClassifier, note=_DEFAULTS
    ),
    "easy_ensemble": MethodEntry("EasyEnsemble", EasyEnsembleClassifier, note=_DEFAULTS),
    "rusboost": MethodEntry(
        "RUSBoost",
        RedrawnRUSBoostClassifier,
        note="AdaBoost.M2 of up to 50 trees of depth 3; a round no better than chance is redrawn.",
    ),
    "smote": MethodEntry(
        "SMOTE + random forest", lambda: SMOTEClassifier(RandomForestClassifier()), note=_DEFAULTS
    ),
    "self_paced": MethodEntry(
        "Self-paced Ensemble", SelfPacedClassifier, note="Fifty trees and five hardness bins."
    ),
}

BASELINES: dict[str, MethodEntry] = {
    name: dataclasses.replace(entry, space=SPACES.get(name, {}))
    for name, entry in (_PAPER | _FUZZY_SVMS | _PEERS).items()
}
PAPER = tuple(_PAPER)
FUZZY_SVMS = tuple(_FUZZY_SVMS)
PEERS = tuple(_PEERS)
