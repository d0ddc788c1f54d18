"""Finding one's way around the record pages."""

from django.contrib.messages import get_messages

from billing.text.events import event_text
from tests.admin.visitors import find, send


def url(record, page="change"):
    return f"/admin/billing/{record._meta.model_name}/{record.pk}/{page}/"


def save(form_page, **changes):
    return send(form_page, "//form[contains(@id, '_form')]", **changes)


def said(response):
    """The last message for the user."""
    return str(list(get_messages(response.wsgi_request))[-1])


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(response, section):
    return [words(row) for row in find(response, f"//*[@id='{section}']//tbody/tr")]


def listed(client, model, **query):
    response = client.get(f"/admin/billing/{model}/", query)
    return [words(cell) for cell in find(response, "//table[@id='result_list']/tbody/tr/th")]


def act(client, model, action, *records, **more):
    data = {"action": action, "_selected_action": [record.pk for record in records], **more}
    return client.post(f"/admin/billing/{model}/", data)


def history(contract):
    return [(str(event.actor), event_text(event)) for event in contract.events.order_by("id")]
