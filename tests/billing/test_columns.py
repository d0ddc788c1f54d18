from datetime import date

import pytest
from django.db import DataError

from billing.db.sql import update_rows
from billing.models import Account, ContractLine
from tests.billing import office

pytestmark = pytest.mark.django_db


def test_text_that_is_too_long_is_refused_and_not_cut():
    with pytest.raises(DataError, match="too long"):
        update_rows(Account, ["postcode"], [(office.account().pk, "1" * 21)])


def test_each_column_is_sent_as_its_own_type_whatever_the_first_row_holds():
    first, second = office.contract("C1", {}, {}).lines.order_by("number")
    rows = [(first.pk, None, [], "NULL"), (second.pk, date(2026, 5, 1), ["a,b", 'c"d'], '{"x", \\y}')]
    columns = ["end_date", "tax_codes", "description"]
    update_rows(ContractLine, columns, rows)
    assert list(ContractLine.objects.order_by("number").values_list("id", *columns)) == rows
