"""Saving lines as the rules hold them."""

from collections.abc import Iterable, Sequence

from billing.calc.lines import Line, Price, Version
from billing.db.sql import Row, as_array, copy_rows, execute, new_ids, update_rows
from billing.models import ContractLine, LineVersion, Product

_PRICE = "quantity unit_price pricing_id discount_percent"
_LINE = (
    "product_id description billing_type start_date billing_term charge_term billing_anchor first_bill_date timing "
    f"proration billed_elsewhere_through {_PRICE}"
)


def _price_columns(price: Price) -> Row:
    return price.quantity, price.unit_price, price.structure and price.structure.id, price.discount_percent


def _line_rows(lines: Sequence[Line]) -> list[Row]:
    """The values of _LINE. A description that is only the product's name is stored empty, and so follows that."""
    names = dict(Product.objects.filter(id__in={line.product_id for line in lines}).values_list("id", "name"))
    # fmt: off
    return [
        (line.product_id, "" if line.description == names[line.product_id] else line.description, line.billing_type,
         line.start, line.billing_term, line.charge_term, line.anchor, line.first_bill_date, line.timing,
         line.proration, line.billed_elsewhere_through, *_price_columns(line.versions[0].price))
        for line in lines
    ]
    # fmt: on


def insert_lines(lines: Sequence[tuple[int, Line]]) -> None:
    """Each with the id of its contract. The lines get their own ids."""
    if not lines:
        return
    for (_, line), line_id in zip(lines, new_ids(ContractLine, len(lines)), strict=True):
        line.id = line_id
    rows = _line_rows([line for _, line in lines])
    copy_rows(
        ContractLine,
        f"contract_id id number held end_date tax_codes {_LINE}",
        (
            (contract_id, line.id, line.number, line.held, line.end, list(line.tax_codes), *row)
            for (contract_id, line), row in zip(lines, rows, strict=True)
        ),
    )


def update_lines(lines: Sequence[Line]) -> None:
    """Of drafts. A line of an active contract gets versions instead."""
    if not lines:
        return
    update_rows(ContractLine, _LINE, [(line.id, *row) for line, row in zip(lines, _line_rows(lines), strict=True)])
    update_ends_and_tax_codes(lines)


def insert_versions(versions: Iterable[tuple[int, Line, Version]]) -> None:
    """Each with the id of the change request that made it."""
    copy_rows(
        LineVersion,
        f"request_id line_id number effective_date {_PRICE}",
        ((request_id, line.id, v.number, v.starts, *_price_columns(v.price)) for request_id, line, v in versions),
    )


def update_ends_and_tax_codes(lines: Sequence[Line]) -> None:
    execute(
        """UPDATE billing_contractline l SET end_date = new.end_date, tax_codes = string_to_array(codes, '+')
           FROM unnest(%s::bigint[], %s::date[], %s::text[]) new (id, end_date, codes) WHERE l.id = new.id""",
        as_array(line.id for line in lines),
        [line.end for line in lines],
        ["+".join(line.tax_codes) for line in lines],
    )
