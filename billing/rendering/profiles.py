"""What Peppol BIS Billing 3.0 and XRechnung 3.0 ask beyond EN 16931, by the numbers of their rules."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from billing.catalogue.identifiers import compact, is_vat_id
from billing.catalogue.parties import Party
from billing.models.parties import SendAs
from billing.rendering.en16931 import broken, vat_id, what_is_missing
from billing.rendering.outline import Obstacle, Outline

# Where Peppol takes only the national register's number: its scheme, and where it stands in a party's own numbers.
_REGISTERS = {
    "DK": ("0184", r"(?<!\d)\d{8}(?!\d)"),
    "IS": ("0196", r"(?<!\d)\d{10}(?!\d)"),
    "NL": ("0106", r"(?<!\d)\d{8}(?!\d)"),
    "SE": ("0007", r"(?<!\d)\d{10}(?=(01)?$)"),
}
_LABELS = {"address": "street", "email": "e-mail address", "peppol_id": "Peppol ID"}


class Profile(NamedTuple):
    identifier: str
    rules: Callable[[Outline], Iterator[Obstacle]]

    def what_is_missing(self, outline: Outline) -> list[Obstacle]:
        return [*what_is_missing(outline), *self.rules(replace(outline, parties=outline.parties.routed()))]


def has_register(party: Party) -> bool:
    return party.country in _REGISTERS


def register_number(party: Party) -> tuple[str, str]:
    """The scheme and the number, or two empty texts."""
    scheme, form = _REGISTERS[party.country]
    addressed_by = party.peppol_id.removeprefix(f"{scheme}:") if party.peppol_id.startswith(scheme) else ""
    for text in (party.registration, addressed_by, party.tax_id):
        if found := re.search(form, compact(text)):
            return scheme, found[0]
    return "", ""


def lacking(party: Party, *names: str) -> str:
    """Such as “street or city”."""
    labels = [_LABELS.get(name, name.replace("_", " ")) for name in names if not getattr(party, name)]
    return " or ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))


def _needs(rule: str, role: str, party: Party, *names: str) -> Iterator[Obstacle]:
    if missing := lacking(party, *names):
        yield broken(rule, f"The {role} {party.reference} has no {missing}", role)


def _xrechnung(outline: Outline) -> Iterator[Obstacle]:
    buyer = outline.parties.buyer
    yield from _german(outline, "BR-DE")
    if not buyer.peppol_id and not buyer.email:
        yield from _needs("PEPPOL-EN16931-R010", "account", buyer, "email", "peppol_id")


def _german(outline: Outline, rules: str) -> Iterator[Obstacle]:
    seller, buyer = outline.parties.seller, outline.parties.buyer
    yield from _needs(f"{rules}-3 to 7", "company", seller, "city", "postcode", "phone", "email")
    yield from _needs(f"{rules}-8, 9, 15", "account", buyer, "city", "postcode", "buyer_reference")


def _peppol(outline: Outline) -> Iterator[Obstacle]:
    seller, buyer = outline.parties.seller, outline.parties.buyer
    yield from _needs("PEPPOL-EN16931-R020", "company", seller, "peppol_id")
    yield from _needs("PEPPOL-EN16931-R010", "account", buyer, "peppol_id")
    if seller.country == buyer.country == "DE":
        yield from _german(outline, "DE-R")
    elif not buyer.buyer_reference and not outline.purchase_order:
        lack = f"It has no purchase order, and the account {buyer.reference} no buyer reference"
        yield broken("PEPPOL-EN16931-R003", lack, "account")
    yield from _national(outline)


def _national(outline: Outline) -> Iterator[Obstacle]:
    seller, buyer = outline.parties.seller, outline.parties.buyer
    country, rules = seller.country, f"{seller.country}-R"
    bound = [("company", seller), *([("account", buyer)] if buyer.country == country else [])]
    if country in ("IS", "IT", "NL"):
        for role, party in bound[:1] if country == "IT" else bound:
            yield from _needs(f"{rules}, {role}'s address", role, party, "address", "postcode", "city")
    if country in ("DK", "IS"):
        for role, party in bound[:1] if country == "DK" else bound:
            if not register_number(party)[1]:
                yield broken(f"{rules}-002", f"The {role} {party.reference} has no number in its register", role)
    if country in ("IT", "NO", "SE") and not is_vat_id(vat_id(seller)):
        yield broken(f"{rules}-001", f"The company {seller.reference} has no valid VAT ID", "company")
    if country == "SE" and any(t.applied.category == "S" and t.applied.rate not in (6, 12, 25) for t in outline.taxes):
        yield broken("SE-R-006", "A Swedish seller may charge only 6%, 12% or 25%")
    if country == "NL" and outline.is_credit_note and not outline.credits_an_invoice:
        yield broken("NL-R-001", "A Dutch seller's credit note must credit an invoice")
    if country == "GR":
        yield broken("GR-R-004", "A Greek seller must give each invoice's myDATA number, which Tallyrun does not have")


_COMPLIANT = "urn:cen.eu:en16931:2017#compliant#"
PROFILES = {
    SendAs.PEPPOL.value: Profile(f"{_COMPLIANT}urn:fdc:peppol.eu:2017:poacc:billing:3.0", _peppol),
    SendAs.XRECHNUNG.value: Profile(f"{_COMPLIANT}urn:xeinkauf.de:kosit:xrechnung_3.0", _xrechnung),
}
