"""The currency and the exchange rate that a document did not freeze: today's or, in a closed month, that close's."""

from bisect import bisect_left
from datetime import date
from operator import attrgetter

from billing.calc.exchange import Rate
from billing.catalogue.exchange_rates import RateTable
from billing.catalogue.parties import currency_of
from billing.models import Company, Document
from billing.models.closing import ClosedMonth


class HomeCurrencies:
    def __init__(self, company: Company) -> None:
        self._company, self.months = company, list(company.closed_months.closed().order_by("last_day"))
        self._found: dict[str, Rate | None] = {}
        self._tables: dict[date, RateTable] = {}

    def closed_with(self, day: date) -> ClosedMonth | None:
        """The close that locked the day."""
        position = bisect_left(self.months, day, key=attrgetter("last_day"))
        return self.months[position] if position < len(self.months) else None

    def currency_of(self, frozen: str | None, country: str | None, day: date, own: str) -> str:
        """From a document's seller, date and currency. A company that has none counts in the document's own."""
        if frozen:
            return frozen
        month = self.closed_with(day)
        return (month.company_currency if month else self._company.currency) or currency_of(country or "", day) or own

    def rate(self, currency: str, home: str, day: date, *, on_document_of: date) -> Rate | None:
        name = f"{currency} {home} {day}"
        if month := self.closed_with(on_document_of):
            return Rate.from_stored(month.rates.get(name))
        if day not in self._tables:
            self._tables[day] = RateTable({day})
        self._found[name] = rate = self._tables[day].rate(currency, home, day)
        return rate

    def rates_found(self) -> dict[str, list[str]]:
        """Those that were asked for in open months, as a close stores them."""
        return {name: rate.as_stored() for name, rate in self._found.items() if rate}


def rates_lacking(company: Company, last_day: date) -> list[tuple[str, str, date]]:
    """From which currency, to which and for which day a close would find no rate for an invoice that it locks."""
    homes = HomeCurrencies(company)
    since = last_day.replace(day=1) if homes.months else date.min
    invoices = company.documents.filter(type=Document.Type.INVOICE, status=Document.Status.COMPLETE)
    unfrozen = invoices.filter(date__range=(since, last_day), exchange_rate__isnull=True)
    kinds = list(unfrozen.order_by().values_list("seller__currency", "seller__country", "date", "currency").distinct())
    needed = {(own, homes.currency_of(frozen, country, day, own), day) for frozen, country, day, own in kinds}
    return sorted(each for each in needed if each[0] != each[1] and not homes.rate(*each, on_document_of=each[2]))
