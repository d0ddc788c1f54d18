from django import template

from billing.text.languages import translator

register = template.Library()


@register.simple_tag(takes_context=True)
def say(context: template.Context, text: str, **values: object) -> str:
    """In the template's `language`: {% say "Dear {name}," name=buyer.name %}"""
    return translator(context.get("language") or "en").say(text, **values)
