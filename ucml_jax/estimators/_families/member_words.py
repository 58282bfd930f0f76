"""AutoClassifier's members in words, for readers who know none of their settings."""

_COLUMNS = {
    "standard": "standardised",
    "whitened": "decorrelated",
    "ranked": "ranked",
    "learned": "reweighted",
    "screened": "screened",
}
_KERNELS = {"rbf": "Gaussian", "laplacian": "Laplacian"}
_MULTISET = {"deep_ucml": "DeepUCML", "kernel_ucml": "kernel UCML"}


def describe_member(name: str) -> tuple[str, str]:
    """A member's family, and what it is."""
    view, *words = name.split() or [""]
    if "trees" in words:
        return "Boosted trees", name
    if len(words) < 2:
        return "Multiset learners" if name in _MULTISET else "Others", _MULTISET.get(name, name)
    columns, kernel = f"on {_COLUMNS.get(view, view)} columns", _KERNELS.get(words[0], words[0])
    if kernel == "linear":
        return "Kernel machines", f"linear, {columns}"
    width = "wide" if words[1].startswith("gamma=0.") else "narrow"
    return "Kernel machines", f"{width} {kernel} kernel {columns}"
