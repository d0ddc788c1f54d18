from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from billing.calc.errors import RuleError
from billing.calc.figures import monthly_recurring_revenue, total_contract_value
from billing.calc.lines import Line, Price, Version
from billing.calc.money import currency_places, plain, round_money
from billing.calc.numbering import check_format, document_number
from billing.calc.periods import periods_starting
from billing.calc.pricing import Structure, Tier, check_structure, price_of
from billing.calc.tax import Tax, line_shares, tax_totals
from billing.calc.valuation import fixed_parts
from billing.text.workings import working_text

day = date.fromisoformat


def line(term, start, end, price, *, policy="actual_days", charge="", quantity=1, discount=0, later=(), **fields):
    first = Price(Decimal(quantity), Decimal(price), None, Decimal(discount))
    versions = [Version(1, day(start), first)]
    versions += [Version(n, day(on), first._replace(unit_price=Decimal(new))) for n, (on, new) in enumerate(later, 2)]
    defaults = {"anchor": None, "first_bill_date": None, "billed_elsewhere_through": None, "places": 2}
    defaults |= {"billing_type": "recurring", "timing": "advance", "held": False, "tax_codes": ()}
    return Line(
        **{"id": 1, "number": 1, "product_id": 1, "product": "P", "product_name": "P"} | defaults | fields,
        contract_id=1,
        own_description="",
        start=day(start),
        end=end and day(end),
        billing_term=term,
        charge_term=charge,
        proration=policy,
        versions=tuple(versions),
    )


def parts(of):
    return [part for period in periods_starting(of.timeline) for part in fixed_parts(of, period, of.proration)]


def amounts(of):
    return " ".join(str(part.amount) for part in parts(of))


@pytest.mark.parametrize(
    ("amount", "currency", "rounded"),
    [
        ("0.005", "EUR", "0.01"),
        ("-0.005", "EUR", "-0.01"),
        ("-0.004", "EUR", "0.00"),
        ("1934.5", "JPY", "1935"),
        ("1.2345", "KWD", "1.235"),
        ("1.005", "HUF", "1.01"),
    ],
)
def test_halves_round_away_from_zero(amount, currency, rounded):
    assert str(round_money(Decimal(amount), currency_places(currency))) == rounded


def test_large_precise_products_are_rounded_once():
    huge = line("MB", "2026-01-01", "2026-01-31", "999999.999999999", quantity="100000000.005000001")
    # Exactly 100000000004999.9009999..., which 28 digits would first round to ...901.
    assert amounts(huge) == "100000000004999.90"


def test_plain_numbers_have_no_exponent():
    assert [plain(Decimal(text), 2) for text in ("1E+3", "0E-9", "1.500000000", "0.000000100")] == [
        *("1000.00", "0.00", "1.50", "0.0000001")
    ]


@pytest.mark.parametrize(
    ("policy", "term", "start", "end", "price", "expected"),
    [
        ("actual_days", "WB+3d", "2017-08-12", "2017-08-22", 70, "50.00 60.00"),
        ("thirty_day_months", "MB", "2017-02-06", "2017-03-23", 100, "83.33 76.67"),
        ("whole_months", "QB", "2017-03-19", "2017-04-21", 90, "0.00 30.00"),
        ("none", "WB+3d", "2017-08-12", "2017-08-26", 70, "70.00 70.00 70.00"),
        ("actual_days_remainder", "MB", "2018-02-19", "2018-04-18", 100, "35.71 100.00 64.29"),
    ],
)
def test_proration_as_in_billing_central(policy, term, start, end, price, expected):
    """The figures are from Certinia Billing Central's help pages."""
    assert amounts(line(term, start, end, price, policy=policy)) == expected


@pytest.mark.parametrize(
    ("term", "start", "end", "anchor", "total"),
    [
        ("+1M", "2011-02-01", "2011-03-12", "2011-02-13", "1387.10"),
        ("+1M", "2011-02-14", "2011-03-26", "2011-02-27", "1419.35"),
        ("+3M", "2011-01-01", "2011-04-26", "2011-01-15", "1284.04"),
        ("+12M", "2010-12-15", "2012-12-03", "2011-12-04", "1969.86"),
    ],
)
def test_proration_as_in_kill_bill(term, start, end, anchor, total):
    """The fractions are from Kill Bill's in-advance proration tests, at a price of 1000."""
    assert total_contract_value([line(term, start, end, 1000, anchor=day(anchor))], {}) == Decimal(total)


@pytest.mark.parametrize(
    ("policy", "term", "start", "end", "later", "expected"),
    [
        ("actual_days_remainder", "MB", "2018-02-19", "2018-04-17", (), "35.71 100.00 56.67"),
        ("actual_days_remainder", "MB", "2018-02-19", "2018-04-18", [("2018-03-01", 200)], "35.71 200.00 120.00"),
        ("thirty_day_months", "MB", "2026-01-31", "2026-01-31", (), "3.33"),
        ("thirty_day_months", "+7d", "2026-01-01", "2026-01-03", (), "42.86"),
        ("whole_months", "MB", "2026-01-16", "2026-02-15", (), "100.00 0.00"),
        ("none", "MB", "2026-01-22", "2026-01-31", [("2026-01-27", 200)], "50.00 100.00"),
        ("thirty_day_months", "MB", "2026-01-01", "2026-01-31", [("2026-01-17", 110)], "51.61 53.23"),
    ],
)
def test_the_edges_of_the_policies(policy, term, start, end, later, expected):
    assert amounts(line(term, start, end, 100, policy=policy, later=later)) == expected


def test_the_rest_of_a_period_billed_elsewhere_goes_by_actual_days():
    migrated = line("MB", "2025-01-01", "2026-01-31", 100, policy="none", billed_elsewhere_through=day("2026-01-16"))
    assert amounts(migrated) == "48.39"


def test_charge_terms():
    assert amounts(line("+3M", "2022-02-18", "2022-08-17", 400, charge="+1M")) == "1200.00 1200.00"
    assert amounts(line("MB", "2026-01-01", "2026-06-30", 100, charge="+3M")) == "33.33 33.34 33.33 33.33 33.34 33.33"
    assert amounts(line("MB", "2026-01-17", "2026-01-31", 1200, charge="+12M")) == "48.39"


def test_each_amount_explains_itself():
    cut = line("MB", "2026-01-01", "2026-01-31", 100, later=[("2026-01-17", 110)])
    assert [working_text(part.working, 2) for part in parts(cut)] == [
        "16 of 31 days × 100.00",
        "15 of 31 days × 110.00",
    ]
    discounted = line("+3M", "2026-01-01", "2026-03-31", 10, charge="+1M", quantity=3, discount="12.5")
    assert [(working_text(part.working, 2), part.amount) for part in parts(discounted)] == [
        ("3 × (3 × 10.00 less 12.5%)", Decimal("78.75"))
    ]


def structure(model, *tiers, **fields):
    return Structure(1, "P", "USD", model, tuple(Tier(*(v and Decimal(v) for v in tier)) for tier in tiers), **fields)


TIERED = structure("tiered", (10, 10, 2), (20, 5, 3), (None, 5, 3))
VOLUME = structure("volume", (100, 2, 10), (200, 1), (None, "0.5", 50))
PACKAGE = structure("package", (None, 100), package_size=Decimal(10), free_units=Decimal(5))


@pytest.mark.parametrize(
    ("pricing", "quantity", "amount", "working"),
    [
        (TIERED, 0, 2, "0 × 10.00 + 2.00 flat"),
        (TIERED, 10, 102, "10 × 10.00 + 2.00 flat"),
        (TIERED, 11, 110, "10 × 10.00 + 2.00 flat + 1 × 5.00 + 3.00 flat"),
        (VOLUME, 100, 210, "100 × 2.00 + 10.00 flat"),
        (VOLUME, 101, 101, "101 × 1.00"),
        (VOLUME, 210, 155, "210 × 0.50 + 50.00 flat"),
        (PACKAGE, 5, 0, "0 packages of 10 × 100.00 after 5 free"),
        (PACKAGE, 15, 100, "1 package of 10 × 100.00 after 5 free"),
        (PACKAGE, 16, 200, "2 packages of 10 × 100.00 after 5 free"),
    ],
)
def test_price_models(pricing, quantity, amount, working):
    """The tiered and volume figures are from Lago's charge model specs."""
    exact, how = price_of(pricing, Decimal(quantity))
    assert (exact, working_text(how, 2)) == (amount, working)


@pytest.mark.parametrize("pricing", [structure("tiered"), structure("volume", (5, 1)), structure("package", (None, 1))])
def test_incomplete_structures_are_refused(pricing):
    with pytest.raises(RuleError, match="pricing P"):
        check_structure(pricing)


def test_mrr_is_that_of_the_lines_and_prices_in_force():
    lines = [
        line("+12M", "2026-01-01", None, 1200, later=[("2026-07-01", 2400)]),
        line("WB", "2026-03-01", "2026-03-31", 12),
        line("MB", "2026-01-01", None, 999, billing_type="one_off"),
    ]
    assert monthly_recurring_revenue(lines, day("2025-06-01")) == (100, day("2026-03-01"))
    assert monthly_recurring_revenue(lines, day("2026-03-31")) == (Decimal("152.14"), day("2026-04-01"))
    assert monthly_recurring_revenue(lines, day("2026-07-01")) == (200, None)
    assert total_contract_value(lines, {}) is None


def taxed(*rows):
    return [
        SimpleNamespace(net=Decimal(net), taxes=tuple(Tax(f"S{r}", Decimal(r), "S") for r in rates))
        for net, *rates in rows
    ]


def test_tax_is_rounded_once_per_rate():
    """The lines are those of an example invoice of EN 16931."""
    lines = taxed(("1273", 25), ("-3.96", 15), ("4.96", 15), ("-25", 0), ("187.50", 25), ("-100", 25), ("100", 25))
    assert [(total.taxable, str(total.tax)) for total in tax_totals(lines, 2)] == [
        *((Decimal("1460.50"), "365.13"), (1, "0.15"), (-25, "0.00"))
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.decimals(-50, 50, places=2), st.sampled_from(["19", "9.975"]), st.just("5")), min_size=1))
def test_shares_add_up_and_stay_within_a_cent(rows):
    lines = taxed(*rows)
    shares = line_shares(lines, 2)
    for tax, _, total in tax_totals(lines, 2):
        assert sum(share.get(tax, 0) for share in shares) == total
    for taxable, share in zip(lines, shares, strict=True):
        assert all(abs(amount - taxable.net * tax.rate / 100) <= Decimal("0.01") for tax, amount in share.items())


def test_number_formats():
    assert document_number("R{year}/{number:04}", 7, 2026) == "R2026/0007"
    for unsafe in (
        "INV",
        "{number}{number}",
        "{number.__class__}",
        "{number:999999999}",
        "{0}",
        "{number",
        "A\n{number}",
    ):
        with pytest.raises(RuleError):
            check_format(unsafe)
