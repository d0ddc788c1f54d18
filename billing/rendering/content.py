"""What a document says, read once for its PDF, its e-invoice and its e-mail.

Amounts are signed as a reader expects them: those of a credit note are positive.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from billing.calc.money import currency_places
from billing.calc.tax import Tax, Taxes
from billing.calc.workings import Working
from billing.models import Account, Company, Document, DocumentLine, DocumentTax, Logo
from billing.text.workings import adds_nothing, working_text

# Control characters and non-characters, which neither XML nor PDF/A can hold.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]")

# Where the category is itself the reason that no tax is charged.
STANDARD_REASONS = {
    "AE": "Reverse charge",
    "K": "Intra-community supply",
    "G": "Export outside the EU",
    "O": "Not subject to VAT",
}


def one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def _lines_of(text: str) -> list[str]:
    return list(filter(None, map(one_line, text.splitlines())))


class Party(NamedTuple):
    reference: str
    name: str
    address: list[str]
    postcode: str
    city: str
    country: str
    tax_id: str
    email: str
    iban: str
    bic: str
    registration: str
    footer: list[str]

    @classmethod
    def of(cls, copy: Mapping[str, Any]) -> "Party":
        readers: dict[str, Any] = {"address": _lines_of, "footer": _lines_of}
        return cls._make(readers.get(name, one_line)(copy.get(name, "")) for name in cls._fields)


class Item(NamedTuple):
    contract: str
    product: str
    description: str
    working: str
    working_repeats_columns: bool
    start: date
    end: date
    quantity: Decimal
    unit_price: Decimal | None
    net: Decimal
    taxes: Taxes


class TaxSum(NamedTuple):
    applied: Tax
    taxable: Decimal
    tax: Decimal
    exemption_reason: str


class Credited(NamedTuple):
    date: date
    number: str


@dataclass(kw_only=True)
class Content:
    id: int
    type: str
    status: str
    number: str
    due_date: date
    date: date
    currency: str
    reason: str
    seller: Party
    buyer: Party
    logo: bytes | None
    items: list[Item]
    taxes: list[TaxSum]
    credited: list[Credited]
    net: Decimal
    tax: Decimal

    @property
    def total(self) -> Decimal:
        return self.net + self.tax

    @property
    def is_credit_note(self) -> bool:
        return self.type == Document.Type.CREDIT_NOTE

    @property
    def is_draft(self) -> bool:
        return self.status == Document.Status.DRAFT

    @property
    def kind(self) -> str:
        return "Credit note" if self.is_credit_note else "Invoice"

    @property
    def title(self) -> str:
        if self.number:
            return f"{self.kind} {self.number}"
        return f"{self.status.capitalize()} {self.kind.lower()} {self.id}"

    @cached_property
    def contracts(self) -> list[str]:
        return list(dict.fromkeys(item.contract for item in self.items))


def load_contents(document_ids: Collection[int]) -> list[Content]:
    """In the order of their ids, with a fixed number of queries."""
    documents = list(Document.objects.filter(id__in=document_ids).select_related("credits").order_by("id"))
    signs = {document.pk: -1 if document.type == Document.Type.CREDIT_NOTE else 1 for document in documents}
    items, credited = _items(signs)
    taxes = _taxes(signs)
    unfrozen = [document for document in documents if document.status != Document.Status.COMPLETE]
    companies = _live_copies(Company, {document.company_id for document in unfrozen})
    accounts = _live_copies(Account, {document.account_id for document in unfrozen})
    sellers = {document.pk: document.seller or companies[document.company_id] for document in documents}
    logo_ids = {seller["logo_id"] for seller in sellers.values()} - {None}
    logos = {key: bytes(image) for key, image in Logo.objects.filter(id__in=logo_ids).values_list("id", "image")}
    for document in documents:
        if document.credits:
            credited[document.pk].add(Credited(document.credits.date, one_line(document.credits.number)))
    return [
        Content(
            id=document.pk,
            type=document.type,
            status=document.status,
            number=one_line(document.number),
            date=document.date,
            due_date=document.due_date,
            currency=document.currency,
            reason=one_line(document.reason),
            seller=Party.of(sellers[document.pk]),
            buyer=Party.of(document.buyer or accounts[document.account_id]),
            logo=logos.get(sellers[document.pk]["logo_id"]),
            items=items[document.pk],
            taxes=taxes[document.pk],
            credited=sorted(credited[document.pk]),
            net=document.net * signs[document.pk],
            tax=document.tax * signs[document.pk],
        )
        for document in documents
    ]


def _live_copies(model: type[Account | Company], ids: set[int]) -> dict[int, Mapping[str, Any]]:
    return {copy["id"]: copy for copy in model.objects.filter(id__in=ids).values("id", *model.FROZEN)}


def _items(signs: dict[int, int]) -> tuple[dict[int, list[Item]], dict[int, set[Credited]]]:
    """Each document's items, and the documents whose lines they reverse."""
    rows = DocumentLine.objects.filter(document__in=signs).values_list(
        *("document", "document__currency", "reverses__document__date", "reverses__document__number"),
        *("line__contract__reference", "product", "description", "working", "calculation"),
        *("period_start", "period_end", "quantity", "unit_price", "net", "taxes"),
    )
    items: dict[int, list[Item]] = defaultdict(list)
    credited: dict[int, set[Credited]] = defaultdict(set)
    for (
        key,
        currency,
        reversed_on,
        reversed_number,
        *texts,
        english,
        calculation,
        start,
        end,
        quantity,
        price,
        net,
        taxes,
    ) in rows.order_by("id"):
        contract, product, description = map(one_line, texts)
        working = Working.from_stored(english or calculation, quantity, price)
        places = currency_places(currency)
        said, repeats = one_line(working_text(working, places)), adds_nothing(working, quantity, price, places)
        quantity, net = quantity * signs[key], net * signs[key]
        if price is not None and price < 0 and quantity < 0:  # a rebate, on a credit note
            quantity, price = -quantity, -price
        applied = tuple(Tax(one_line(code), Decimal(rate), category) for code, rate, category in taxes)
        items[key].append(
            Item(contract, product, description or product, said, repeats, start, end, quantity, price, net, applied)
        )
        if reversed_number:
            credited[key].add(Credited(reversed_on, one_line(reversed_number)))
    return items, credited


def _taxes(signs: dict[int, int]) -> dict[int, list[TaxSum]]:
    taxes = defaultdict(list)
    for row in DocumentTax.objects.filter(document__in=signs).order_by("-rate", "code", "category"):
        sign, applied = signs[row.document_id], Tax(one_line(row.code), row.rate, row.category)
        reason = "" if row.rate else one_line(row.exemption_reason) or STANDARD_REASONS.get(row.category, "")
        taxes[row.document_id].append(TaxSum(applied, row.taxable * sign, row.tax * sign, reason))
    return taxes
