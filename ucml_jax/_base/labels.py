"""Which of two classes is the positive one, where nobody has said."""

from collections.abc import Sequence

from ucml_jax._base.text import label_key

_YES = ("1", "true", "yes", "y", "positive")
_NO = ("0", "-1", "false", "no", "n", "negative")
# A class is clearly the common one once it has this many times the rows of the other.
_CLEARLY_COMMON = 2


def default_positive(labels: Sequence[object], sizes: Sequence[int]) -> tuple[int, bool]:
    """The positive class's place among two, and whether that is only a guess.

    It is the clearly rarer class. Of two of similar size it is 1, true or yes, and with other
    labels it is guessed to be the rarer, or else the second.
    """
    rarer = int(sizes[1] <= sizes[0])
    if sizes[1 - rarer] >= _CLEARLY_COMMON * sizes[rarer]:
        return rarer, False
    keys = [label_key(str(label)) for label in labels]
    for place in (0, 1):
        if keys[place] in _YES and keys[1 - place] in _NO:
            return place, False
    return rarer, True
