import re
from datetime import date
from decimal import Decimal

import pytest
from babel.messages.extract import extract_from_dir
from django.core.exceptions import ImproperlyConfigured

from billing.calc.workings import Working
from billing.models.parties import Language
from billing.text.languages import SHIPPED, Translator, read_catalogue, translator, value_names
from billing.text.workings import SENTENCES, working_text
from tests.engine import ROOT


@pytest.fixture(scope="module")
def texts():
    """All that is given to `say` or marked as `translatable`, and the workings that are more than arithmetic."""
    in_code = extract_from_dir(ROOT / "billing", keywords={"say": None, "translatable": None})
    templates = (file.read_text() for file in (ROOT / "templates").rglob("*.txt"))
    return {
        *(text for _, _, text, _, _ in in_code),
        *(text for template in templates for text in re.findall(r'{% say "([^"]+)"', template)),
        *(text for text in SENTENCES.values() if re.search("[a-z%]", re.sub(r"{\w+}", "", text))),
    }


@pytest.mark.parametrize("language", sorted(set(Language.values) - {"en"}))
def test_every_text_has_one_translation_with_the_same_values(texts, language):
    found = [pair for file in (SHIPPED / language).glob("*.po") for pair in read_catalogue(file).items()]
    assert texts - dict(found).keys() == set(), f"Add these to a file in {SHIPPED / language}."
    assert sorted(text for text, _ in found) == sorted(texts), "One is no longer used, or stands in two files."
    assert [text for text, translation in found if value_names(text) != value_names(translation)] == []


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", "5 Feb 2026|€1,234.50|-¥1,200|12,345.678901234|8.1%|Germany|14 of 28 days × 2469.00"),
        ("de", "05.02.2026|1.234,50 €|-1.200 ¥|12.345,678901234|8,1 %|Deutschland|14 von 28 Tagen × 2469,00"),
        ("fr", "5 févr. 2026|1 234,50 €|-1 200 JPY|12 345,678901234|8,1 %|Allemagne|14 sur 28 jours × 2469,00"),
        ("nl", "5 feb 2026|€ 1.234,50|JP¥ -1.200|12.345,678901234|8,1%|Duitsland|14 van 28 dagen × 2469,00"),
    ],
)
def test_dates_numbers_and_workings(language, expected):
    words = translator(language)
    working = Working("share_of_days", part=14, whole=28, factor=Working("price", price=Decimal(2469)))
    said = [
        words.date(date(2026, 2, 5)),
        words.money(Decimal("1234.5"), "EUR"),
        words.money(-1200, "JPY"),
        words.number(Decimal("12345.678901234")),
        words.percent(Decimal("8.100")),
        words.country("DE"),
        working_text(working, 2, language),
    ]
    assert re.sub(r"\s", " ", "|".join(said)) == expected


def test_an_installations_own_wording_wins_and_is_checked(settings, tmp_path):
    settings.TALLYRUN_HOME = tmp_path
    own = tmp_path / "locale" / "de" / "ours.po"
    own.parent.mkdir(parents=True)
    own.write_text('msgid "Dear {name},"\nmsgstr "Grüezi {name}"\n', encoding="utf-8")
    assert Translator("de").say("Dear {name},", name="{x}") == "Grüezi {x}"
    own.write_text('msgid "Dear {name},"\nmsgstr "Hallo {nom}"\n')
    with pytest.raises(ImproperlyConfigured, match=r"ours\.po: “Dear \{name\},” has no value \{nom\}"):
        Translator("de").say("Dear {name},", name="A")
