"""The contracts that the benchmarks bill, as lines of CSV files."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from random import Random

FIRST_MONTH = "2023-01-01"
PRODUCTS = 40
TAX_CODES = ["tax_code,rate,valid_from", "VAT,20,2020-01-01", "CITY,1.5,2020-01-01", "LATE,20,2099-01-01"]


class PlainBook:
    """Three monthly lines a contract, one account each. `monthly_net` is known once the lines have been read."""

    def __init__(self, contracts: int, *, end: str = "", failing_every: int = 0) -> None:
        self.contracts, self.end, self.failing_every = contracts, end, failing_every
        self.monthly_net = Decimal(0)
        self.billable = contracts - (contracts // failing_every if failing_every else 0)

    def files(self) -> Iterator[tuple[str, Iterator[str]]]:
        yield "contracts", self._lines()

    def _lines(self) -> Iterator[str]:
        chance = Random(self.contracts)
        yield "contract,account,currency,start_date,end_date,product,quantity,unit_price,tax_code"
        for number in range(1, self.contracts + 1):
            fails = self.failing_every and not number % self.failing_every
            for product in chance.sample(range(PRODUCTS), 3):
                quantity, price = chance.randint(1, 30), Decimal(chance.randint(100, 50_000)) / 100
                self.monthly_net += 0 if fails else quantity * price
                row = (f"C{number}", f"A{number}", "EUR", FIRST_MONTH, self.end, f"Product {product}", quantity, price)
                yield ",".join(map(str, (*row, "LATE" if fails else "VAT")))


class MixedBook:
    """1 to 50 lines a contract in four currencies, with proration, tiers, usage, discounts and consolidation.

    Contracts start in the month before the first, half of them on anchors that they share with few others.
    """

    CURRENCIES = ("EUR", "USD", "JPY", "KWD")
    POLICIES = ("actual_days", "actual_days_remainder", "thirty_day_months", "whole_months", "none")

    def __init__(self, contracts: int) -> None:
        self.contracts = contracts
        self._meters: list[tuple[int, int]] = []

    def files(self) -> Iterator[tuple[str, Iterator[str]]]:
        yield "accounts", self._accounts()
        yield "pricing", self._pricing()
        yield "contracts", self._lines()
        yield "usage", self._usage()

    def _accounts(self) -> Iterator[str]:
        yield "account,name,consolidate"
        yield from (f"A{n},Account {n},{'no' if n % 5 else 'yes'}" for n in range(self.contracts // 3 + 1))

    def _pricing(self) -> Iterator[str]:
        yield "pricing,currency,model,up_to,unit_price,flat_fee"
        for currency in self.CURRENCIES:
            for model in ("tiered", "volume"):
                yield from (f"{model}{currency},{currency},{model},{tier}" for tier in ("10,9,5", "100,7.5,", ",4.25,"))

    def _lines(self) -> Iterator[str]:
        chance = Random(self.contracts)
        yield (
            "contract,account,currency,start_date,product,billing_term,billing_anchor,proration,"
            "billing_type,quantity,unit_price,pricing,discount_percent,tax_code"
        )
        for number in range(self.contracts):
            currency, start = self.CURRENCIES[number // 3 % 4], f"2022-12-{chance.randint(1, 28):02}"
            term = chance.choice(["MB,", f"+1M,{date(2018, 1, 1) + timedelta(days=chance.randrange(1800))}"])
            for line in range(1, min(int(chance.paretovariate(1)), 50) + 1):
                pricing, quantity = f"{chance.choice(['tiered', 'volume'])}{currency}", chance.randint(1, 200)
                price = chance.choice(
                    [f"usage,,,{pricing}", f"recurring,{quantity},,{pricing}"]
                    + [f"recurring,{quantity},{chance.randint(100, 50_000) / 100:.2f},"] * 2
                )
                if price.startswith("usage"):
                    self._meters.append((number, line))
                yield (
                    f"C{number},A{number // 3},{currency},{start},Product {chance.randrange(PRODUCTS)},{term},"
                    f"{chance.choice(self.POLICIES)},{price},{chance.choice([0, 0, 15])},"
                    f"{chance.choice(['VAT', 'VAT+CITY'])}"
                )

    def _usage(self) -> Iterator[str]:
        yield "usage_id,contract,line,date,quantity"
        for number, line in self._meters:
            for day in (29, 30, 31):
                yield f"{number}/{line}/{day},C{number},{line},2022-12-{day},{1 + (number + day) % 70}"
