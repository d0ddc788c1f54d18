"""The home page's charts: measured on the spot for a small book, and by a background run for a big one."""

import datetime
from dataclasses import dataclass
from decimal import Decimal

from django.utils import timezone

from background import runs
from background.admin.counting import count_up_to
from background.admin.run_list import listed_runs
from background.context import Totals
from background.models import Run, Status
from billing.calc.money import ZERO
from billing.processes.charts import Chart, month_ends, month_name
from billing.text.money import money_text

# Measuring a big book takes at most a twentieth of one worker's time.
REST_PER_SECOND_OF_WORK = 20
REST_AFTER_FAILURE = datetime.timedelta(minutes=10)


@dataclass(frozen=True)
class Bar:
    month: datetime.date
    text: str
    bottom: float
    height: float
    negative: bool
    latest: bool
    """The last month that has an amount."""


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    bars: dict[str, list[Bar]]
    """By currency. Each has a scale of its own."""
    live: bool = True
    measured_at: datetime.datetime | None = None
    outdated: bool = False


def draw(chart: Chart, today: datetime.date) -> Drawing:
    if count_up_to(chart.source.objects.all(), chart.small + 1) <= chart.small:
        return Drawing(chart, _bars(chart.measure_now(today), today))
    measured = Run.objects.filter(process=chart.name, status=Status.COMPLETED, failed=0).first()
    outdated = measured is None or measured.date != today or _changed_since(chart, measured)
    if outdated:
        _measure_again(chart, today)
    bars = _bars(measured.totals, measured.date) if measured else {}
    return Drawing(chart, bars, live=False, measured_at=measured.started_at if measured else None, outdated=outdated)


def _changed_since(chart: Chart, measured: Run) -> bool:
    changes = Run.objects.filter(process__in=chart.changed_by, preview=False, succeeded__gt=0)
    return changes.exclude(finished_at__lt=measured.started_at).exists()


def _measure_again(chart: Chart, today: datetime.date) -> None:
    """Unless that is under way, was done a moment ago, would only wait, or would slow down real work."""
    last = Run.objects.filter(process=chart.name).first()
    if last:
        rest = datetime.timedelta(seconds=last.seconds * REST_PER_SECOND_OF_WORK)
        rest = max(rest, REST_AFTER_FAILURE) if last.has_errors else rest
        if last.finished_at is None or timezone.now() < last.finished_at + rest:
            return
    if runs.workers_alive() and not listed_runs().unfinished().exists():
        runs.submit(chart.name, date=today, token=f"{chart.name} after {last and last.pk}")


def _bars(totals: Totals, today: datetime.date) -> dict[str, list[Bar]]:
    months = month_ends(today)
    currencies = sorted({currency for amounts in totals.values() for currency in amounts})
    return {
        currency: _scaled({day: totals.get(month_name(day), {}).get(currency, ZERO) for day in months}, currency)
        for currency in currencies
    }


def _scaled(amounts: dict[datetime.date, Decimal], currency: str) -> list[Bar]:
    low, high = min(ZERO, *amounts.values()), max(ZERO, *amounts.values())
    latest = max((month for month, amount in amounts.items() if amount), default=max(amounts))

    def percent(amount: Decimal) -> float:
        return round(float(100 * amount / (high - low or 1)), 1)

    return [
        Bar(
            month,
            money_text(amount, currency),
            bottom=percent(min(amount, ZERO) - low),
            height=percent(abs(amount)),
            negative=amount < 0,
            latest=month == latest,
        )
        for month, amount in amounts.items()
    ]
