"""Text as LaTeX source, in which no character is a command."""

import re
import unicodedata

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_SYMBOLS = {"±": "pm", "×": "times", "↑": "uparrow", "↓": "downarrow", "≤": "leq", "≥": "geq"}
_ONLY_IN_T1 = "«»ÐÞðþĄąĐđĘęĮįŊŋŲų„"  # LaTeX's default font encoding lacks them.
_LATEX = {
    **{letter: rf"{{\fontencoding{{T1}}\selectfont {letter}}}" for letter in _ONLY_IN_T1},
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*'`"},  # Braces stop arguments and ligatures.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "²": "$^2$", "₀": "$_0$", "−": "$-$"},
    **{mark: f"$\\{name}$" for mark, name in (_GREEK | _SYMBOLS).items()},
}
# What pdfLaTeX can set without further packages.
_SETTABLE = re.compile("[ -~¡-¬®-ĥĨ-ķĹ-ľŁ-ňŌ-ťŨ-žȘ-ț–—‘’“”†‡•…‰€™]")


def latex_text(text: str) -> str:
    """Escapes one line. A letter that pdfLaTeX cannot set is written as its code point."""
    text = unicodedata.normalize("NFC", text)  # macOS parts a file name's letters from accents.
    text = re.sub(r"(?<!\S)-(?=\d)", "−", text)  # A negative number has a minus, not a hyphen.
    escaped = "".join(
        _LATEX.get(letter) or (letter if _SETTABLE.match(letter) else f"(U+{ord(letter):04X})")
        for letter in text
    )
    return re.sub("-(?=-)", "-{}", escaped)


def latex_key(text: str) -> str:
    """The text as a label that a document can refer to."""
    return re.sub(r"[^A-Za-z0-9:._-]+", "-", text)
