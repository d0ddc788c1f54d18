from datetime import date

from billing.calc.errors import RuleError
from billing.calc.tax import Tax, Taxes
from billing.models import TaxCode, TaxRate


class TaxTable:
    """Every tax code with its dated rates, read once for a scope."""

    def __init__(self) -> None:
        self.exemption_reasons = dict(TaxCode.objects.values_list("code", "exemption_reason"))
        self._rates: dict[str, list[tuple[date, Tax]]] = {code: [] for code in self.exemption_reasons}
        latest_first = TaxRate.objects.order_by("-valid_from")
        for since, code, rate, category in latest_first.values_list("valid_from", "tax_code__code", "rate", "category"):
            self._rates.setdefault(code, []).append((since, Tax(code, rate, category)))
        self._found: dict[tuple[tuple[str, ...], date], Taxes] = {}

    @property
    def codes(self) -> set[str]:
        return set(self._rates)

    def in_force(self, code: str, day: date) -> Tax | None:
        return next((tax for valid_from, tax in self._rates.get(code, ()) if valid_from <= day), None)

    def taxes(self, codes: tuple[str, ...], day: date) -> Taxes:
        if (codes, day) not in self._found:
            found = {code: self.in_force(code, day) for code in codes}
            if missing := [code for code, tax in found.items() if not tax]:
                raise RuleError(
                    f"The tax code {missing[0]} has no rate in force on {day}. Add one valid from then or earlier."
                )
            self._found[codes, day] = tuple(filter(None, found.values()))
        return self._found[codes, day]
