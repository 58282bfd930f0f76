"""The rules that assign rows to folds, for `splits` and for the estimators.

Each gives a fold or a period for every row. The three random rules have different contracts, and
published figures and users' models depend on the draws of each.
"""

import heapq

import numpy as np


def rows_by_class(y: np.ndarray) -> list[np.ndarray]:
    """The indices of each class's rows, from the highest label down."""
    return [np.flatnonzero(y == label) for label in np.unique(y)[::-1]]


def stratify_rows(y: np.ndarray, num_folds: int, random: np.random.Generator) -> np.ndarray:
    """Shuffles each class, and gives its rows to the folds in turn."""
    order = np.concatenate([random.permutation(rows) for rows in rows_by_class(y)])
    return np.argsort(order) % num_folds


def stratify_groups(
    y: np.ndarray, groups: np.ndarray, num_folds: int, random: np.random.Generator
) -> np.ndarray:
    """Takes whole groups in random order, and gives each to the fold with the least of its class.

    scikit-learn's `StratifiedGroupKFold` sorts groups by size, so its repeats can be all alike.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    classes = rows_by_class(y)
    fold_of = np.full(codes.max() + 1, -1)
    for rows in classes if len(classes) == 2 else sorted(classes, key=len):
        counts = np.bincount(codes[rows], minlength=len(fold_of))
        heap = sorted((counts[fold_of == fold].sum(), fold) for fold in range(num_folds))
        for group in random.permutation(np.flatnonzero((counts > 0) & (fold_of < 0))):
            total, fold = heap[0]
            heapq.heapreplace(heap, (total + counts[group], fold))
            fold_of[group] = fold
    return fold_of[codes]


def stratify_classes(
    codes: np.ndarray, groups: np.ndarray, num_folds: int, random: np.random.Generator
) -> np.ndarray:
    """Gives groups to the folds in turn, by their rarest class and by how much of it they hold.

    It takes any number of classes, and nothing depends on their names, as an estimator requires.
    """
    _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
    rarity = np.argsort(np.lexsort((first, sizes)))[codes]
    rarest = np.full(groups.max() + 1, len(sizes))
    np.minimum.at(rarest, groups, rarity)
    held = np.bincount(groups, rarity == rarest[groups])
    order = np.argsort(random.random(len(held)))
    return np.argsort(order[np.lexsort((-held[order], rarest[order]))])[groups] % num_folds


def groups_per_class(codes: np.ndarray, groups: np.ndarray, num_classes: int) -> list[int]:
    """In how many groups each class occurs, which is the most folds that can all hold it."""
    return [int(np.count_nonzero(np.bincount(groups[codes == k]))) for k in range(num_classes)]


def period_ends(time: np.ndarray, rare: np.ndarray, num_folds: int) -> np.ndarray:
    """The times that end all but the last of `num_folds + 1` periods.

    The periods share evenly the mean of two shares: of all rows, and of the rare ones. So one bad
    day is no period by itself. Rows of one time stay together, and a period without a rare row
    joins the next, so there may be fewer.
    """
    times, place = np.unique(time, return_inverse=True)
    rare_so_far = np.bincount(place, rare).cumsum()
    progress = (np.bincount(place).cumsum() / len(time) + rare_so_far / rare.sum()) / 2
    ends = progress.searchsorted(np.arange(1, num_folds + 1) / (num_folds + 1) - 1e-9)
    seen, first = np.unique(rare_so_far[ends], return_index=True)
    return times[ends[first][(seen > 0) & (seen < rare.sum())]]


def time_folds(
    time: np.ndarray, ends: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Masks [len(ends), n] that test later rows on earlier ones, of other groups.

    They are `expanding_windows`, unless the groups last so long that those would lose most of their
    training rows. Each fold then takes its own share of the groups, and tests all their later rows.
    """
    train, test = expanding_windows(time, ends, groups)
    earlier = time <= ends[:, None]
    if groups is None or 2 * train.sum() >= earlier.sum():
        return train, test
    codes = np.unique(groups, return_inverse=True)[1]
    part = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % max(2, len(ends))
    is_tested = part == np.arange(len(ends))[:, None]
    return earlier & ~is_tested, ~earlier & is_tested


def expanding_windows(
    time: np.ndarray, ends: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Masks [len(ends), n] that test each period after the first on all the rows before it.

    The groups in a test period are withheld from its training rows.
    """
    period, tested = np.searchsorted(ends, time), np.arange(1, len(ends) + 1)[:, None]
    train, test = period < tested, period == tested
    if groups is not None:
        train &= np.array([~np.isin(groups, groups[rows]) for rows in test])
    return train, test


def held_out(fold_of: np.ndarray, num_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks [fold, n] that test each fold on all the others."""
    test = fold_of == np.arange(num_folds)[:, None]
    return ~test, test


def on_all_rows(masks: tuple[np.ndarray, np.ndarray], used: np.ndarray) -> np.ndarray:
    """Widens masks of the `used` rows to masks [2, fold, n] that leave the other rows out."""
    widened = np.zeros((2, len(masks[0]), len(used)), bool)
    widened[..., used] = masks
    return widened
