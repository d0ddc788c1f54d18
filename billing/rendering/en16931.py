"""What EN 16931 asks of a document. The BR numbers are those of the standard's business rules."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from billing.calc.money import HUNDRED, ZERO, plain, round_money
from billing.catalogue.identifiers import code_list
from billing.models import Document
from billing.rendering.content import Content, Party

PLACES = 2
LINES_NAMED = 5
_VAT_PREFIXES = {"GR": "EL"}


class Breakdown(NamedTuple):
    category: str
    rate: Decimal
    taxable: Decimal
    tax: Decimal
    exemption_reason: str


def breakdown(content: Content) -> list[Breakdown]:
    """The standard knows no tax codes: those of one category and rate are one entry."""
    entries = []
    for category, rate in dict.fromkeys((tax.applied.category, tax.applied.rate) for tax in content.taxes):
        alike = [tax for tax in content.taxes if (tax.applied.category, tax.applied.rate) == (category, rate)]
        reasons = "; ".join(dict.fromkeys(tax.exemption_reason for tax in alike if tax.exemption_reason))
        taxable, charged = sum((tax.taxable for tax in alike), ZERO), sum((tax.tax for tax in alike), ZERO)
        entries.append(Breakdown(category, rate, taxable, charged, reasons))
    return entries


def vat_id(party: Party) -> str:
    """The party's tax ID, if that is a VAT ID: one that starts with the country that issued it (BR-CO-09)."""
    from stdnum import vatin

    compact = re.sub(r"[\s.-]", "", party.tax_id).upper()
    at_home = bool(party.country) and compact.startswith(
        (party.country, _VAT_PREFIXES.get(party.country, party.country))
    )
    return compact if at_home or (compact[:2] in {"EL", *code_list("DE", "US")} and vatin.is_valid(compact)) else ""


def what_is_missing(content: Content) -> list[str]:
    """Everything that keeps a document from being an e-invoice. A draft is judged as if it were completed now."""
    if content.status == Document.Status.DISCARDED:
        return ["It is discarded."]
    return [*_of_parties(content), *_of_lines(content), *_of_taxes(content), *_of_amounts(content)]


def _of_parties(content: Content) -> Iterator[str]:
    seller, buyer = content.seller, content.buyer
    for role, party, rule in (("seller", seller, "BR-09"), ("buyer", buyer, "BR-11")):
        if not party.country:
            yield f"The {role} has no country ({rule})."
        elif party.country not in code_list("DE", "US"):
            yield f"The {role}'s country, {party.country}, is not an ISO 3166 code ({rule})."
    categories = {tax.applied.category for tax in content.taxes}
    if categories & {"K", "G"} and not vat_id(seller):
        yield "A supply abroad needs the seller's VAT ID, with its country prefix (BR-IC-02, BR-G-02)."
    elif not seller.tax_id and (categories - {"O"} or not seller.registration):
        yield "The seller has no tax ID (BR-S-02, BR-CO-26)."
    if "K" in categories and not vat_id(buyer):
        yield "An intra-community supply needs the buyer's VAT ID, with its country prefix (BR-IC-02)."
    if "AE" in categories and not buyer.tax_id:
        yield "A reverse charge needs the buyer's tax ID (BR-AE-02)."


def _of_lines(content: Content) -> Iterator[str]:
    counts = list(enumerate((len(item.taxes) for item in content.items), start=1))
    if untaxed := [number for number, count in counts if count == 0]:
        yield f"{_lines_have(untaxed)} no tax code; untaxed lines need one too, at 0% (BR-CO-04)."
    if stacked := [number for number, count in counts if count > 1]:
        yield f"{_lines_have(stacked)} several tax codes, and the standard allows one (BR-CO-04)."


def _lines_have(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"Line {numbers[0]} has"
    more = f" and {len(numbers) - LINES_NAMED} more" if len(numbers) > LINES_NAMED else ""
    return f"Lines {', '.join(map(str, numbers[:LINES_NAMED]))}{more} have"


def _of_taxes(content: Content) -> Iterator[str]:
    for (code, rate, category), *_, reason in content.taxes:
        if category == "E" and not reason:
            yield f"The tax code {code} is exempt, but gives no exemption reason (BR-E-10)."
        if category in ("S", "L") and not rate:
            yield f"The tax code {code} is at 0%, which its category, {category}, does not allow (BR-S-05, BR-AF-05)."
    entries = breakdown(content)
    if len(entries) > 1 and any(entry.category == "O" for entry in entries):
        yield "Lines outside the scope of tax cannot share a document with other lines (BR-O-11)."
    for entry in entries:
        if abs(entry.tax - round_money(entry.taxable, PLACES, entry.rate, HUNDRED)) >= 1:
            yield f"Rounding puts the tax at {plain(entry.rate)}% a whole unit or more off its rate (BR-CO-17)."


def _of_amounts(content: Content) -> Iterator[str]:
    if content.currency not in code_list("EUR", "USD"):
        yield f"The standard's list of currencies does not have {content.currency} (BR-CL-04)."
    amounts = [*(item.net for item in content.items), *(entry.tax for entry in breakdown(content))]
    if any(amount != round_money(amount, PLACES) for amount in amounts):
        yield f"Its amounts in {content.currency} have three decimal places, and the standard allows two (BR-DEC)."
