from ._comparison import comparison_table
from ._figures import (
    critical_difference,
    curves,
    heat_map,
    images,
    save_figure,
    simplex,
    strip_plot,
)
from ._format import format_difference, format_mean, format_p, metric_title, trial_title
from ._report import Report, print_status
from ._study_tables import rank_tables, scores_table, t_test_table
from ._table import TextTable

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
    "images",
    "metric_title",
    "print_status",
    "rank_tables",
    "save_figure",
    "scores_table",
    "simplex",
    "strip_plot",
    "t_test_table",
    "trial_title",
]
