"""Compares the main job's results.csv with each release's: python compare_results.py FILE

On another processor or JAX version, float32 rounding can flip a label or a choice of σ². So three
of the 20 splits may differ, while no metric's mean moves by more than 0.02. The other splits must
choose the same σ², and agree within 3 rows in each count and 0.005 in each metric.
"""

import sys
from pathlib import Path

import pandas as pd

EXACT = ["dataset", "method", "split", "params", "status"]
COUNTS = ["tp", "fp", "fn", "tn"]


def differences(new, old):
    """Says how two tables of results differ beyond the tolerance, in a list of sentences."""
    if len(new) != len(old) or not set(old) <= set(new):
        return ["Rows or columns are missing."]
    metrics = old.columns.drop(EXACT + COUNTS)
    gaps = new[[*COUNTS, *metrics]] - old[[*COUNTS, *metrics]]
    agrees = (new[EXACT] == old[EXACT]).all(axis=1)
    agrees &= (gaps[COUNTS].abs() <= 3).all(axis=1) & (gaps[metrics].abs() <= 0.005).all(axis=1)
    moved = gaps[metrics].mean(skipna=False)
    found = [
        f"The mean {n} moved by {gap:.3f}." for n, gap in moved.items() if not abs(gap) <= 0.02
    ]
    if (~agrees).sum() > 3:
        found.append(f"Splits {old['split'][~agrees].tolist()} differ.")
    return found


if __name__ == "__main__":
    for kept in sorted(Path(__file__).parent.glob("*/results.csv")):
        if found := differences(pd.read_csv(sys.argv[1]), pd.read_csv(kept)):
            sys.exit(f"{sys.argv[1]} is not {kept}. {' '.join(found)}")
        print(f"The results are those of release {kept.parent.name}.")
