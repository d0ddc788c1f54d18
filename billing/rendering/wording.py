"""A document put into words, so that a template only has to arrange them."""

from datetime import date
from decimal import Decimal
from functools import cache, partial
from typing import Any

from billing.calc.money import ZERO, plain
from billing.rendering.content import Content, Item, Party, TaxSum
from billing.text.money import LOCALE, money_text

POSTCODE_AFTER_CITY = {"AU", "CA", "GB", "IE", "IN", "NZ", "US", "ZA"}


def wording(content: Content) -> dict[str, Any]:
    """What the PDF and mail templates are given."""
    money = partial(money_text, currency=content.currency)
    return {
        "title": content.title,
        "kind": content.kind,
        "is_credit_note": content.is_credit_note,
        "is_draft": content.is_draft,
        "is_payable": not content.is_credit_note and content.total > 0,
        "number": content.number,
        "date": date_text(content.date),
        "date_parts": {"year": content.date.year, "month": content.date.month, "day": content.date.day},
        "due_date": date_text(content.due_date),
        "currency": content.currency,
        "reason": content.reason,
        "credited": [{"number": number, "date": date_text(day)} for day, number in content.credited],
        "contracts": content.contracts,
        "seller": _party(content.seller),
        "buyer": _party(content.buyer),
        "lines": [_line(item, content.currency) for item in content.items],
        "taxes": [_tax(tax, content.currency) for tax in content.taxes],
        "net": money(content.net),
        "tax": money(content.tax),
        "total": money(content.total),
    }


def date_text(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


@cache
def _country_name(code: str) -> str:
    from babel import Locale

    return Locale(LOCALE).territories.get(code, code)


def _party(party: Party) -> dict[str, Any]:
    town = (party.city, party.postcode) if party.country in POSTCODE_AFTER_CITY else (party.postcode, party.city)
    postal = [*party.address, " ".join(town).strip(), _country_name(party.country)]
    return party._asdict() | {"postal_address": list(filter(None, postal))}


def _line(item: Item, currency: str) -> dict[str, str]:
    price = item.unit_price
    return {
        "contract": item.contract,
        "product": item.product,
        "description": item.description,
        "period": " – ".join(dict.fromkeys(map(date_text, (item.start, item.end)))),
        "working": "" if item.working_repeats_columns else item.working,
        "quantity": f"{Decimal(plain(item.quantity or ZERO)):,f}",
        "unit_price": "" if price is None else money_text(price, currency, symbol=False),
        "tax": " + ".join(f"{plain(tax.rate)}%" for tax in item.taxes),
        "net": money_text(item.net, currency, symbol=False),
    }


def _tax(tax: TaxSum, currency: str) -> dict[str, str]:
    return {
        "code": tax.applied.code,
        "rate": f"{plain(tax.applied.rate)}%",
        "category": tax.applied.category,
        "exemption_reason": tax.exemption_reason,
        "taxable": money_text(tax.taxable, currency),
        "tax": money_text(tax.tax, currency),
    }
