"""A collection as a pain.008.001.08 file."""

import re
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

from django.db import transaction
from django.utils import timezone

from background.actors import Actor
from billing.calc.errors import RuleError
from billing.catalogue.identifiers import compact
from billing.models import Collection, DirectDebit
from billing.receivables.debits import NEEDS_ADDRESS, release

SCHEMA = "pain.008.001.08"
_NOT_IN_SEPA = re.compile(r"[^A-Za-z0-9/?:().,'+ -]")


def end_to_end_id(collection: str, position: int) -> str:
    """The X ends it, so that it is found again in a text whose spaces the bank has lost."""
    return f"{collection}-{position}X"


def _plain(text: str, longest: int) -> str:
    """In the few characters that every SEPA bank takes."""
    from text_unidecode import unidecode

    return " ".join(_NOT_IN_SEPA.sub(" ", unidecode(text).replace("&", "+")).split())[:longest] or "-"


def _party(party: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {"name": _plain(party["name"], 70), "IBAN": compact(party["iban"])}
    if values["IBAN"][:2] in NEEDS_ADDRESS and party["city"] and party["country"]:
        values["address"] = {
            "street_name": _plain(party["address"], 70),
            "postcode": party["postcode"] and _plain(party["postcode"], 16),
            "town": _plain(party["city"], 35),
            "country": party["country"],
        }
    return values


@cache
def _schema() -> Any:
    from lxml import etree

    return etree.XMLSchema(etree.fromstring((files("sepaxml") / "schemas" / f"{SCHEMA}.xsd").read_bytes()))


@transaction.atomic
def fetch_file(collection_id: int, *, today: date, actor: Actor) -> bytes:
    """Every copy has the same ids, so that a bank refuses the second."""
    from lxml import etree
    from sepaxml import SepaDD

    collection = release(collection_id, today=today, actor=actor)
    debits = collection.debits.exclude(status=DirectDebit.Status.CANCELLED).order_by("position")
    if not (rows := list(debits.values_list("position", "amount", "debtor", "item__number"))):
        raise RuleError("None of its debits is left: they were cancelled, or their invoices paid or disputed.")
    creditor = collection.creditor
    config = _party(creditor) | {"creditor_id": creditor["creditor_id"], "instrument": collection.scheme}
    config |= {"batch": True, "currency": "EUR"} | ({"BIC": compact(creditor["bic"])} if creditor["bic"] else {})
    file = SepaDD(config, SCHEMA, clean=False)
    for position, amount, debtor, number in rows:
        file.add_payment(
            _party(debtor)
            | {"amount": int(amount * 100), "description": _plain(number, 140), "collection_date": collection.date}
            | {"mandate_id": debtor["mandate"], "mandate_date": date.fromisoformat(debtor["mandate_date"])}
            # The scheme no longer asks for a first debit to be marked as such.
            | {"type": "RCUR", "endtoend_id": end_to_end_id(collection.reference, position)}
        )
    # The library draws these at random. Its own validation, in pure Python, would take a minute for a large file.
    root = etree.fromstring(file.export(validate=False))
    made = timezone.localtime(collection.fetched_at).replace(tzinfo=None).isoformat(timespec="seconds")
    for name, text in (("MsgId", collection.reference), ("PmtInfId", collection.reference), ("CreDtTm", made)):
        next(root.iter(f"{{*}}{name}")).text = text
    if not _schema().validate(root):
        raise RuleError(f"The bank would refuse the file: {_schema().error_log.last_error.message}")
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8"))


def file_name(collection: Collection) -> str:
    return f"{collection.reference}.xml"
