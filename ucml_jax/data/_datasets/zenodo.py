"""imbalanced-learn's 27 benchmark sets (Ding, 2011), which it downloads from Zenodo once."""

import tarfile
from pathlib import Path

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import print_status, quote
from ucml_jax.data._read.source import damage_reported

_PREFIX = "imblearn-"  # Several of its names are also those of other KEEL sets.

IMBLEARN = tuple(
    _PREFIX + name
    for name in (
        *("ecoli", "optical_digits", "satimage", "pen_digits", "abalone", "sick_euthyroid"),
        *("spectrometer", "car_eval_34", "isolet", "us_crime", "yeast_ml8", "scene", "libras_move"),
        *("thyroid_sick", "coil_2000", "arrhythmia", "solar_flare_m0", "oil", "car_eval_4"),
        *("wine_quality", "letter_img", "yeast_me2", "webpage", "ozone_level", "mammography"),
        *("protein_homo", "abalone_19"),
    )
)


def fetch(name: str) -> tuple[np.ndarray, np.ndarray]:
    """One of `IMBLEARN`: rows [n, dim], and labels that are 1 for the minority and else -1."""
    from imblearn.datasets import fetch_datasets  # Slow to import, and seldom needed.
    from sklearn.datasets import get_data_home

    item = name.removeprefix(_PREFIX)
    folder = Path(get_data_home()) / "zenodo"
    file = folder / f"x{IMBLEARN.index(name) + 1}data.npz"
    is_missing = not file.is_file()
    if is_missing:
        print_status(f"Downloading imbalanced-learn's benchmark sets from Zenodo to {folder}.")
    with damage_reported(file, "a NumPy archive"):
        try:
            found = fetch_datasets(filter_data=(item,), download_if_missing=is_missing)[item]
        except (OSError, tarfile.TarError) as error:
            if not is_missing:
                raise
            raise InputError(
                f"{name} is not in {folder}, and downloading it failed ({quote(error)}). Try again "
                "online, or unpack benchmark-imbalanced-learn.tar.gz from Zenodo's record 61452 "
                "into that folder. The variable SCIKIT_LEARN_DATA names another parent for it."
            ) from error
    return found.data, found.target
