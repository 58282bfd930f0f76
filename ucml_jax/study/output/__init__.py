"""Tables, LaTeX, figures and the report. Only the figures load matplotlib, on first use."""

from typing import TYPE_CHECKING

from ucml_jax._base.lazy import lazy_names
from ucml_jax._base.text import print_status
from ucml_jax.study.output._comparison import comparison_table
from ucml_jax.study.output._format import (
    format_difference,
    format_mean,
    format_p,
    metric_title,
    trial_title,
)
from ucml_jax.study.output._report import Report
from ucml_jax.study.output._study_tables import rank_tables, scores_table, t_test_table
from ucml_jax.study.output._table import TextTable

if TYPE_CHECKING:
    from ucml_jax.study.output._figures import (
        critical_difference,
        curves,
        heat_map,
        save_figure,
        strip_plot,
    )

__all__ = [
    "Report",
    "TextTable",
    "comparison_table",
    "critical_difference",
    "curves",
    "format_difference",
    "format_mean",
    "format_p",
    "heat_map",
    "metric_title",
    "print_status",
    "rank_tables",
    "save_figure",
    "scores_table",
    "strip_plot",
    "t_test_table",
    "trial_title",
]

# Any name that is not loaded above is a figure's.
__getattr__, __dir__ = lazy_names(__name__, __all__, dict.fromkeys(__all__, "_figures"))
