"""Starting a number series, or mending one that has issued nothing yet."""

from django.db import transaction

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.calc.numbering import document_number
from billing.history.permissions import check_may
from billing.history.trail import Values, edit, record
from billing.models import Document, NumberSeries


def why_fixed(series: NumberSeries) -> str:
    return "This series has issued numbers or is retired. Start a new one." if series.issued or series.retired else ""


@transaction.atomic
def save_series(series: NumberSeries, actor: Actor) -> None:
    """A new one takes over from the company's current one for that type. Raises RuleError."""
    check_may(actor, "change" if series.pk else "add", NumberSeries)
    rivals = NumberSeries.objects.filter(company=series.company, type=series.type).select_for_update(no_key=True)
    old = rivals.get(pk=series.pk) if series.pk else rivals.filter(retired=False).first()
    if old and series.pk and (reason := why_fixed(old)):
        raise RuleError(reason)
    _check_series(series)
    if old and not series.pk:
        rivals.filter(pk=old.pk).update(retired=True)
        record(actor, [edit("number_series", old.pk, str(old), {"retired": False}, {"retired": True})])
        old = None
    series.save()
    record(actor, [edit("number_series", series.pk, str(series), _values(old) if old else None, _values(series))])


def _values(series: NumberSeries) -> Values:
    return {"company": series.company.reference} | {
        name: getattr(series, name) for name in ("type", "format", "first_number")
    }


def _check_series(series: NumberSeries) -> None:
    """Refuse a series that would run into numbers that another has issued or will issue."""
    others = NumberSeries.objects.filter(company=series.company, format=series.format).exclude(pk=series.pk)
    for other in others:
        if other.type != series.type and not other.retired:
            raise RuleError(f"The company's {other.get_type_display().lower()}s already use this format.")
        if other.issued and series.first_number < other.next_number and "{year}" not in series.format:
            raise RuleError(f"Numbers below {other.next_number} are taken in this format. Start from there or above.")
    latest = Document.objects.order_by("-date").values_list("date", flat=True).first()
    number = latest and document_number(series.format, series.first_number, latest)
    if Document.objects.filter(company=series.company, number=number).exclude(number="").exists():
        raise RuleError(f"The number {number} is taken. Choose another format or first number.")
