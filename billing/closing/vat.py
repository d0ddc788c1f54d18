"""The VAT report: what complete documents tax, in their company's currency."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from background.keys import batched
from billing.calc.exchange import Rate
from billing.calc.money import ZERO
from billing.calc.months import month_end
from billing.calc.tax import Tax
from billing.closing.conversion import HomeCurrencies
from billing.db.sql import as_array, fetch, use_indexes
from billing.invoicing.breakdown import load_shares
from billing.models import Company, Document, DocumentLine
from billing.models.catalogue import TaxCategory
from billing.models.closing import ClosedMonth, VatTotal

# The EC sales list needs these by buyer.
BY_BUYER = (TaxCategory.REVERSE_CHARGE.value, TaxCategory.INTRA_COMMUNITY.value)
_AT_ONCE = 1000

_SELLER = "d.seller ->> 'currency', d.seller ->> 'country', d.date, d.currency"
_OF_COMPANY = "d.company_id = %s AND d.status = 'complete' AND d.date BETWEEN %s AND %s"
_SUMS = f"""
    SELECT {_SELLER}, COALESCE(buyer ->> 'country', ''), code, rate, category,
           CASE WHEN category = ANY (%s) THEN COALESCE(buyer ->> 'tax_id', '') ELSE '' END, sum(t.taxable), sum(t.tax)
    FROM billing_document d JOIN billing_documenttax t ON t.document_id = d.id
    WHERE {_OF_COMPANY} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
"""
_DOCUMENTS = f"""
    SELECT d.id, {_SELLER}, COALESCE(buyer ->> 'country', ''), COALESCE(buyer ->> 'tax_id', ''),
           exchange_rate::text, home_tax
    FROM billing_document d WHERE id = ANY (%s::bigint[])
"""
_ENTRIES = """
    SELECT e.document_id, e.id, e.net, e.tax_date, credited.date, credited.exchange_rate::text
    FROM billing_documentline e LEFT JOIN billing_documentline original ON original.id = e.reverses_id
    LEFT JOIN billing_document credited ON credited.id = original.document_id
        AND (SELECT type FROM billing_document WHERE id = e.document_id) = 'credit_note'
    WHERE e.document_id = ANY (%s::bigint[]) ORDER BY e.id
"""


class VatKey(NamedTuple):
    country: str
    code: str
    rate: Decimal
    category: str
    buyer_tax_id: str
    currency: str  # the company's
    lacking: str = ""  # such as "USD 2026-03-02": there is no exchange rate, and the amounts are in that currency


class Piece(NamedTuple):
    key: VatKey
    taxable: Decimal
    tax: Decimal
    tax_date: date = date.min
    document_id: int = 0


def added_up(pieces: Iterable[Piece]) -> list[Piece]:
    sums: dict[VatKey, tuple[Decimal, Decimal]] = {}
    for key, taxable, tax, *_ in pieces:
        before = sums.get(key, (ZERO, ZERO))
        sums[key] = (before[0] + taxable, before[1] + tax)
    return [Piece(key, *amounts) for key, amounts in sorted(sums.items())]


def without_buyers(pieces: Iterable[Piece]) -> list[Piece]:
    return added_up(piece._replace(key=piece.key._replace(buyer_tax_id="")) for piece in pieces)


def missing_rate(key: VatKey) -> str:
    currency, day = key.lacking.split()
    return f"There is no exchange rate from {currency} to {key.currency} for {day}."


class VatReport:
    """Of one company. Needs a transaction."""

    def __init__(self, company: Company, keep_alive: Callable[[], None] = lambda: None) -> None:
        self.company, self.homes, self._keep_alive = company, HomeCurrencies(company), keep_alive

    def documents(self, since: date, through: date, *, by_tax_date: bool = False) -> QuerySet[Document]:
        """A line may be billed or credited long after its tax date, but never before."""
        documents = self.company.documents.filter(status=Document.Status.COMPLETE, date__gte=since)
        if not by_tax_date:
            return documents.filter(date__lte=through)
        lines = DocumentLine.objects.filter(document=OuterRef("pk"), tax_date__range=(since, through))
        return documents.filter(Q(date__lte=through) | Exists(lines))

    def by_date(self, since: date, through: date) -> list[Piece]:
        """Documents in the company's own currency are added up by the database. The others are converted one by one."""
        groups = fetch(_SUMS, list(BY_BUYER), self.company.pk, since, through)
        foreign = {group[3] for group in groups if self.homes.currency_of(*group[:4]) != group[3]}
        plain = [
            Piece(VatKey(*key, currency), taxable, tax)  # type: ignore[call-arg]
            for _, _, _, currency, *key, taxable, tax in groups
            if currency not in foreign
        ]
        converted = self._in_batches(self.documents(since, through).filter(currency__in=foreign))
        return added_up([*plain, *added_up(converted)])

    def of_month(self, last_day: date) -> list[Piece]:
        return without_buyers(self.by_date(last_day.replace(day=1), last_day))

    def locked_with(self, last_day: date) -> list[Piece]:
        """A first close locks all earlier months too."""
        return [] if self.homes.months else self.by_date(date.min, month_end(last_day, -1))

    def by_tax_date(self, since: date, through: date) -> list[Piece]:
        pieces = self._in_batches(self.documents(since, through, by_tax_date=True), by_tax_date=True)
        return added_up(piece for piece in pieces if since <= piece.tax_date <= through)

    def _in_batches(self, documents: QuerySet[Document], *, by_tax_date: bool = False) -> Iterator[Piece]:
        for ids in batched(documents.values_list("pk", flat=True).iterator(_AT_ONCE), _AT_ONCE):
            use_indexes()
            yield from self.pieces(ids, by_tax_date=by_tax_date)
            self._keep_alive()

    def pieces(self, document_ids: Sequence[int], *, by_tax_date: bool = False) -> Iterator[Piece]:
        """Of each document, one for each tax and exchange rate, and on request for each tax date."""
        ids, shares, entries = as_array(document_ids), load_shares(document_ids), defaultdict(list)
        for document_id, *entry in fetch(_ENTRIES, ids):
            entries[document_id].append(entry)
        for key, own, seat, day, currency, country, tax_id, frozen, home_tax in fetch(_DOCUMENTS, ids):
            home, pieces = self.homes.currency_of(own, seat, day, currency), []
            sums: dict[tuple[Tax, date, Rate | str | None], list[Decimal]] = defaultdict(lambda: [ZERO, ZERO])
            for entry_id, net, tax_date, invoice_day, invoice_rate in entries[key]:
                rate: Rate | str | None = None
                if home != currency:  # A credit goes back at the rate of the invoice that it credits.
                    rate = _frozen(invoice_rate, home) or _frozen(frozen, home)
                    rate = rate or self.homes.rate(currency, home, invoice_day or day, on_document_of=day)
                    rate = rate or f"{currency} {invoice_day or day}"
                for tax, share in shares[entry_id].items():
                    amounts = sums[tax, (by_tax_date and tax_date) or day, rate]
                    amounts[:] = amounts[0] + net, amounts[1] + share
            for (tax, tax_date, rate), amounts in sums.items():
                buyer, lacking = tax_id if tax.category in BY_BUYER else "", rate if isinstance(rate, str) else ""
                taxable, share = map(rate.convert, amounts) if isinstance(rate, Rate) else amounts
                pieces.append(Piece(VatKey(country, *tax, buyer, home, lacking), taxable, share, tax_date, key))
            yield from _as_stated(pieces, home_tax) if _frozen(frozen, home) else pieces


def _frozen(stored: str | None, home: str) -> Rate | None:
    rate = Rate.from_stored(json.loads(stored)) if stored else None
    return rate if rate and rate.home_currency == home else None


def _as_stated(pieces: list[Piece], home_tax: Decimal) -> list[Piece]:
    """A document states its tax as one converted amount. The largest piece takes what rounding leaves of that."""
    if pieces and (gap := home_tax - sum(piece.tax for piece in pieces)):
        largest = max(range(len(pieces)), key=lambda position: abs(pieces[position].tax))
        pieces[largest] = pieces[largest]._replace(tax=pieces[largest].tax + gap)
    return pieces


def freeze(month: ClosedMonth, keep_alive: Callable[[], None]) -> list[str]:
    """Keep the month's totals, and the rates for documents that froze none. Returns what says which are missing."""
    report = VatReport(month.company, keep_alive)
    totals = report.of_month(month.last_day)
    VatTotal.objects.bulk_create(
        VatTotal(
            month=month, taxable=taxable, tax=tax, **{k: v for k, v in key._asdict().items() if k != "buyer_tax_id"}
        )
        for key, taxable, tax, *_ in totals
    )
    earlier = report.locked_with(month.last_day)
    month.company_currency, month.rates = report.company.currency, report.homes.rates_found()
    return warnings_of(earlier + totals)


def warnings_of(pieces: Iterable[Piece]) -> list[str]:
    missing = sorted({missing_rate(piece.key) for piece in pieces if piece.key.lacking})
    return [f"{text} The VAT report leaves out the documents that need it." for text in missing]


def stored(months: Iterable[ClosedMonth]) -> list[Piece]:
    return [
        Piece(
            VatKey(each.country, each.code, each.rate, each.category, "", each.currency, each.lacking),
            each.taxable,
            each.tax,
        )
        for each in VatTotal.objects.filter(month__in=months)
    ]
