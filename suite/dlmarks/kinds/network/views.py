"""Beside the main table: networks' times along each thing that a study can sweep."""

from collections.abc import Iterator

from dlmarks.report.analysis.model import Report
from dlmarks.report.views.batches import batch_views
from dlmarks.report.views.common import Part
from dlmarks.report.views.history import history_views
from dlmarks.report.views.ranks import rank_views
from dlmarks.report.views.settings import setting_views
from dlmarks.report.views.threads import thread_views
from dlmarks.report.views.training import training_views

_VIEWS = (history_views, setting_views, thread_views, rank_views, batch_views, training_views)


def views(report: Report) -> Iterator[Part]:
    return (part for view in _VIEWS for part in view(report))
