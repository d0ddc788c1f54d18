"""Customers and strangers who pay into one bank account, and what each payment is truly for.

The shares of their habits are model-made guesses at a business-to-business book, not measurements of one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from random import Random

from stdnum import iban
from stdnum.iso7064 import mod_97_10

SYLLABLES = "al ba ber bro cor da del en fal gar hol jan kel lin mar mü nor ost pel rö sal tor vel wes zan"
TRADES = "Bau Consulting Druck Logistik Medien Systems Technik Handel Studio Labs"
FORMS = ("GmbH", "GmbH & Co. KG", "AG", "B.V.", "SARL", "Ltd")
PLANS = ("49.00", "99.00", "119.00", "238.00", "595.00")
LEAD_INS = ("", "", "Rechnung ", "RE ", "Re.-Nr. ", "RNr.", "Invoice ", "Facture n° ", "Factuur ", "Zahlung Rechnung")
STRANGERS = ("Finanzamt Mitte", "Stadtwerke", "Allgemeine Versicherung AG", "Payment Provider Ltd", "Postbank")
MONTHS = 5


@dataclass
class Invoice:
    number: str
    date: date
    total: Decimal


@dataclass
class Customer:
    reference: str
    name: str
    iban: str
    is_iban_known: bool
    price: Decimal
    invoices: list[Invoice] = field(default_factory=list)


@dataclass
class Transfer:
    habit: str
    date: date
    amount: Decimal
    text: str
    payer: str
    iban: str
    account: str = ""  # whose money it is
    meant: tuple[str, ...] = ()


class Payers:
    def __init__(self, payments: int, seed: int) -> None:
        self.chance, self.count = Random(seed), payments
        self.customers = [self._customer(number) for number in range(payments // (MONTHS - 1))]
        serial = 0
        for month in range(MONTHS):
            for position, customer in enumerate(self.customers, 1):
                # The first month is from a system whose numbers had no letters.
                number = f"INV-2026-{(serial := serial + 1):06}" if month else f"2025-{position}"
                total = customer.price if self.chance.random() < 0.8 else customer.price + self._cents(100, 9000)
                customer.invoices.append(Invoice(number, date(2025, 12, 1) + timedelta(31 * month), total))

    def _cents(self, low: int, high: int) -> Decimal:
        return Decimal(self.chance.randint(low, high)) / 100

    def _iban(self) -> str:
        account = f"{self.chance.randrange(10**17, 10**18)}"
        return f"DE{iban.calc_check_digits(f'DE00{account}')}{account}"

    def _customer(self, number: int) -> Customer:
        chance = self.chance
        surname = "".join(chance.choices(SYLLABLES.split(), k=3)).capitalize()
        name = f"{surname} {chance.choice(TRADES.split())} {chance.choice(FORMS)}"
        price = Decimal(chance.choice(PLANS)) if chance.random() < 0.6 else self._cents(2000, 400_000)
        return Customer(f"K{10_000 + number}", name, self._iban(), chance.random() < 0.6, price)

    def transfers(self) -> list[Transfer]:
        found = [transfer for customer in self.customers for transfer in self._of(customer)]
        found = [transfer for transfer in found if transfer.date.year == 2026]
        found += [self._stranger() for _ in range(self.count // 40)]
        return sorted(found, key=lambda transfer: transfer.date)[: self.count]

    def _of(self, customer: Customer) -> Iterator[Transfer]:
        habits = {"plain": 70, "several": 6, "part": 4, "no number": 9, "short number": 3, "typo": 2}
        habits |= {"creditor reference": 3, "twice": 0.5, "paid by another": 1.5, "too much": 1}
        unpaid, chance = list(customer.invoices), self.chance
        while unpaid:
            (habit,) = chance.choices(list(habits), list(habits.values()))
            count = chance.randint(2, 3) if habit == "several" else 1
            invoices, unpaid = unpaid[:count], unpaid[count:]
            day, amount = invoices[-1].date + timedelta(chance.randint(31, 44)), sum(each.total for each in invoices)
            numbers = [self._as_written(invoice.number, habit) for invoice in invoices]
            payer, account = self._bank_name(customer.name), customer.iban
            if habit == "paid by another":
                other = chance.choice(self.customers)
                payer, account = chance.choice([(other.name, other.iban), (f"{other.name[:9]} Holding", self._iban())])
            amounts = {"part": [half := round(amount / 2, 2), amount - half], "twice": [amount, amount]}
            amounts["too much"] = [amount + self._cents(1, 500)]
            for later, part in enumerate(amounts.get(habit, [amount])):
                text = self._text(numbers, invoices[0], customer, part)
                meant = tuple(invoice.number for invoice in invoices)
                yield Transfer(habit, day + timedelta(5 * later), part, text, payer, account, customer.reference, meant)

    def _as_written(self, number: str, habit: str) -> str:
        chance = self.chance
        if habit in ("no number", "short number"):
            return "" if habit == "no number" else number.rpartition("-")[2].lstrip("0")
        if habit == "creditor reference":
            key = number.replace("-", "")
            whole = f"RF{mod_97_10.calc_check_digits(key + 'RF')}{key}"
            return chance.choice([whole, " ".join(whole[at : at + 4] for at in range(0, len(whole), 4))])
        if habit == "typo":
            at = chance.randrange(max(len(number) - 4, number.rindex("-") + 1), len(number))
            head, digit, tail = number[:at], number[at], number[at + 1 :]
            slips = [head + str(chance.randrange(10)) + tail, head + tail, head + digit * 2 + tail]
            number = chance.choice([*slips, head + tail[:1] + digit + tail[1:]])
        number = number.replace("-", chance.choice(["-"] * 6 + [" ", "", "/", ".", " - "]))
        return number.lower() if chance.random() < 0.1 else number

    def _text(self, numbers: list[str], invoice: Invoice, customer: Customer, amount: Decimal) -> str:
        chance, day = self.chance, invoice.date
        noise = [f"vom {day:%d.%m.%Y}", f"{day:%Y-%m-%d}", f"Kd-Nr. {customer.reference[1:]}", customer.reference]
        noise += [f"Abo {day:%Y-%m}", f"{day:%m/%Y}", f"{amount:,} EUR".translate({44: ".", 46: ","}), "Danke"]
        noise += [f"PO {chance.randrange(10**9)}", f"Beleg 2025-{chance.randint(1, 9999)}"]
        named = chance.choice(LEAD_INS) + chance.choice([", ", " ", " und ", "+", "; "]).join(numbers)
        parts = chance.sample(noise, chance.choice([0, 0, 1, 1, 2, 3]))
        parts.insert(chance.choice([0, 0, 0, len(parts)]), named if any(numbers) else "Abonnement")
        text = chance.choice([" ", " ", ", ", " / "]).join(parts)
        if chance.random() < 0.3:  # through a system of short lines
            text = "\n".join(text[at : at + 27] for at in range(0, len(text), 27))
        return text.upper() if chance.random() < 0.3 else text

    def _bank_name(self, name: str) -> str:
        capitals = name.upper().replace("Ü", "UE").replace("Ö", "OE").replace("&", "+")
        return self.chance.choice([name, name, capitals, capitals[:22], " ".join(name.split()[:2])])

    def _stranger(self) -> Transfer:
        """With the amounts and the sort of numbers that customers have."""
        chance = self.chance
        amount = Decimal(chance.choice(PLANS)) if chance.random() < 0.2 else self._cents(100, 500_000)
        serial = chance.randint(1, len(self.customers))
        texts = [f"Erstattung 2025-{serial}-07", f"Vertrag {serial} 2025", f"Gutschrift PINV-2026-{serial:06}"]
        texts += [f"Payout {chance.randrange(10**12)}", "Entgelt 01.01.2026"]
        day = date(2026, 1, 1) + timedelta(chance.randrange(130))
        sign = chance.choice([1, -1])
        return Transfer(
            "not a customer's", day, sign * amount, chance.choice(texts), chance.choice(STRANGERS), self._iban()
        )
