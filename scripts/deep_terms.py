"""Prints the real data sets' columns of the table of terms in docs/deep.md. It tunes nothing."""

import dataclasses

import jax
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from ucml_jax import Bounds, data, splits, study, training_set

# The suite's data sets on which DeepUCML's defaults were not chosen.
NAMES = """pc1 abalone19 abalone-20_vs_8-9-10 car-good ecoli4 ecoli-0-2-6-7_vs_3-5 flare-F glass4
kr-vs-k-zero_vs_eight page-blocks-1-3_vs_4 winequality-red-8_vs_6 winequality-white-3_vs_7 yeast5
yeast-1_vs_7 yeast-2_vs_8 yeast-0-3-5-9_vs_7-8"""


def scores_of(
    contender: study.Contender, x: np.ndarray, y: np.ndarray, train: np.ndarray, seed: int
) -> np.ndarray:
    """Every row's score after a fit on the training rows."""
    if not contender.is_record:
        trees = contender.method.set_params(random_state=seed).fit(x[train], y[train])
        return trees.predict_proba(x)[:, 1]
    # One shape for all the data sets, so that each method compiles once.
    extra = (0, 4200 - len(y))
    wide = np.pad(x, [extra, (0, 48 - x.shape[1])])
    padded = training_set(wide, np.pad(y, extra), mask=np.pad(train, extra))
    padded = dataclasses.replace(padded, bounds=Bounds(minority=40, ratio=130))
    model, _ = contender.method.train(jax.random.key(seed), padded)
    return np.asarray(contender.method.score(model, wide))[: len(y)]


def main() -> None:
    ours = [name for name in study.method_names() if name.startswith("deep_ucml")]
    contenders, rows = study.contenders([*ours, "ucml_soft", "extra_trees"]), []
    for table in map(data.load, NAMES.split()):
        for split, train in enumerate(splits.stratified(table.y, 5, seed=1).train):
            x = data.Encoder.fit(table.features[train]).transform(table.features)
            for each in contenders:
                test = table.y[~train], scores_of(each, x, table.y, train, split)[~train]
                quality = average_precision_score(*test), roc_auc_score(*test)
                rows.append((each.name, table.name, *quality))
    results = pd.DataFrame(rows, columns=["method", "data", "AP", "AUC"])
    means = results.groupby(["method", "data"]).mean()
    lead = (means.loc["deep_ucml", "AP"] - means["AP"].unstack()).T
    columns = {"deep_ucml's lead": lead.mean(), "its error": lead.sem(), "wins": (lead > 0).sum()}
    print(means.groupby("method").mean().assign(**columns).round(3).to_string())


if __name__ == "__main__":
    main()
