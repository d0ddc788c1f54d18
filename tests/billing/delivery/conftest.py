import pytest


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("billing.delivery.pacing.PAUSES", (0.01, 0.02))


@pytest.fixture
def own_templates(settings, tmp_path):
    """Writes a template into a folder that stands for the user's own."""
    settings.TEMPLATE_FOLDERS = [tmp_path, *settings.TEMPLATE_FOLDERS]
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": settings.TEMPLATE_FOLDERS}]

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write
