"""The tax codes that a new line takes when it is given none."""

from collections.abc import Collection, Iterable

from django.db.models import Model

from billing.db.sql import Row, as_array, fetch
from billing.models import Account, Company, Product

Supply = tuple[int, int, int]  # the ids of an account, a company and a product


def split_codes(text: str) -> tuple[str, ...]:
    return tuple(text.split("+")) if text else ()


def default_tax_codes(supplies: Collection[Supply]) -> dict[Supply, tuple[str, ...]]:
    """Its account's codes; else, unless it crosses a border, its product's or its company's.

    A product's and a company's codes are those of the home market, and would be wrong for a buyer abroad.
    """
    if not supplies:
        return {}
    account_ids, company_ids, product_ids = zip(*supplies, strict=True)
    accounts = _by_id(Account, account_ids, "tax_code, country")
    companies = _by_id(Company, company_ids, "tax_code, country")
    products = _by_id(Product, product_ids, "tax_code")
    defaults = {}
    for supply in supplies:
        account_id, company_id, product_id = supply
        (of_account, buyer_country), (of_company, seller_country) = accounts[account_id], companies[company_id]
        is_abroad = buyer_country and seller_country and buyer_country != seller_country
        defaults[supply] = split_codes(of_account or ("" if is_abroad else products[product_id][0] or of_company))
    return defaults


def _by_id(model: type[Model], ids: Iterable[int], columns: str) -> dict[int, Row]:
    sql = f"SELECT id, {columns} FROM {model._meta.db_table} WHERE id = ANY (%s::bigint[])"
    return {row[0]: row[1:] for row in fetch(sql, as_array(set(ids)))}
