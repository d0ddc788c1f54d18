"""A book is a contract with its lines, loaded for the rules to work on."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date

from billing.calc.errors import RuleError
from billing.calc.lines import Line, Price, Version, check_line, in_force
from billing.calc.money import currency_places
from billing.calc.pricing import Structure
from billing.catalogue.structures import load_structures
from billing.db.capacity import fetch_if_room
from billing.db.sql import as_array, fetch
from billing.models import ContractLine


@dataclass(slots=True)
class LoadedContract:
    id: int
    reference: str
    status: str
    company_id: int
    account_id: int
    currency: str
    end: date | None
    next_billing_date: date | None
    scheduled_through: date | None
    mrr_changes_on: date | None
    do_not_renew: bool
    renews_id: int | None
    payment_terms: str
    consolidate: bool
    lines: list[Line] = field(default_factory=list)


_CONTRACTS = """
    SELECT c.id, c.reference, status, company_id, account_id, currency, end_date, next_billing_date,
           scheduled_through, mrr_changes_on, do_not_renew, renews_id, payment_terms, consolidate
    FROM billing_contract c JOIN billing_account a ON a.id = account_id
    WHERE c.id = ANY (%s::bigint[]) ORDER BY c.id
"""
# After the first six, the columns are the fields of Line, in order.
_LINES = """
    SELECT contract_id, quantity, unit_price, pricing_id, discount_percent, array_to_string(tax_codes, '+'),
           l.id, number, product_id, p.reference, COALESCE(NULLIF(description, ''), p.name), billing_type,
           start_date, end_date, billing_term, charge_term, billing_anchor, first_bill_date, timing, proration,
           billed_elsewhere_through, held
    FROM billing_contractline l JOIN billing_product p ON p.id = product_id
    WHERE contract_id = ANY (%s::bigint[]) ORDER BY contract_id, number
"""
_VERSIONS = """
    SELECT line_id, number, effective_date, quantity, unit_price, pricing_id, discount_percent
    FROM billing_lineversion WHERE line_id = ANY (%s::bigint[])
"""


def lock_contracts(contract_ids: Iterable[int]) -> None:
    fetch(
        "SELECT count(*) FROM (SELECT FROM billing_contract WHERE id = ANY (%s::bigint[]) "
        "ORDER BY id FOR NO KEY UPDATE) locked",
        as_array(contract_ids),
    )


def load_headers(contract_ids: Iterable[int], *, lock: bool = False) -> dict[int, LoadedContract]:
    """Books without their lines, by id and in order. A contract that does not exist is left out."""
    sql = _CONTRACTS + ("FOR NO KEY UPDATE OF c" if lock else "")
    return {row[0]: LoadedContract(*row) for row in fetch(sql, as_array(contract_ids))}


def load_contracts(contract_ids: Iterable[int], *, lock: bool = False) -> dict[int, LoadedContract]:
    contracts = load_headers(contract_ids, lock=lock)
    if not contracts:
        return contracts
    rows = fetch_if_room(_LINES, as_array(contracts))
    version_rows = fetch(_VERSIONS, as_array(row[6] for row in rows))
    structures = load_structures([row[3] for row in rows] + [row[5] for row in version_rows])
    later = defaultdict(list)
    for line_id, number, starts, quantity, unit_price, pricing_id, discount in version_rows:
        later[line_id].append(
            Version(number, starts, Price(quantity, unit_price, structures.get(pricing_id), discount))
        )
    for row in rows:
        contract_id, quantity, unit_price, pricing_id, discount, codes = row[:6]
        contract = contracts[contract_id]
        first = Version(1, row[12], Price(quantity, unit_price, structures.get(pricing_id), discount))
        versions = in_force([first, *later[row[6]]]) if row[6] in later else (first,)
        tax_codes = tuple(codes.split("+")) if codes else ()
        contract.lines.append(Line(*row[6:], tax_codes, currency_places(contract.currency), versions))  # type: ignore[call-arg]
    return contracts


def line_of(model: ContractLine, currency: str, structure: Structure | None) -> Line:
    """The rules' view of a line that is not saved yet."""
    price = Price(model.quantity, model.unit_price, structure, model.discount_percent)
    return Line(
        id=model.pk or 0,
        number=model.number,
        product_id=model.product.pk,
        product=model.product.reference,
        description=model.description or model.product.name,
        billing_type=model.billing_type,
        start=model.start_date,
        end=model.end_date,
        billing_term=model.billing_term,
        charge_term=model.charge_term,
        anchor=model.billing_anchor,
        first_bill_date=model.first_bill_date,
        timing=model.timing,
        proration=model.proration,
        billed_elsewhere_through=model.billed_elsewhere_through,
        held=model.held,
        tax_codes=tuple(model.tax_codes),
        places=currency_places(currency),
        versions=(Version(1, model.start_date, price),),
    )


def check_lines(lines: Iterable[Line], currency: str, known_tax_codes: Collection[str]) -> None:
    """Refuse lines that could not be billed, naming the first."""
    for line in lines:
        try:
            check_line(line, currency)
            for code in line.tax_codes:
                if code not in known_tax_codes:
                    raise RuleError(f"There is no tax code {code}. Create it or choose another.")
        except RuleError as error:
            raise RuleError(f"Line {line.number}: {error}") from None
