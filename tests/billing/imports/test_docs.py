import re

from billing.exports import EXPORTS
from billing.imports.importers import IMPORTERS
from tests.billing.imports.helpers import load
from tests.engine import ROOT

PAGE = (ROOT / "docs" / "files.md").read_text(encoding="utf-8")


def test_the_example_imports(company):
    summary = load("contracts", re.search(r"```csv\n(.*?)```", PAGE, re.S)[1])
    assert "Already due on 2026-03-15: 245.00 EUR" in "\n".join(summary.lines())


def test_every_kind_and_column_is_described():
    described = (*IMPORTERS.values(), *EXPORTS.values())
    names = {each.name for kind in described for each in (kind, *kind.columns)}
    assert names - set(re.findall(r"\w+", PAGE)) == set()
