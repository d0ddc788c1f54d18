"""Making, revoking and recognising the API's tokens."""

import hashlib
import secrets

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models.functions import Now

from background.actors import Actor, ActorKind, Grant
from billing.calc.errors import RuleError
from billing.db.sql import fetch
from billing.history.permissions import NotPermitted, check_may
from billing.history.trail import Fact, record
from billing.models import ApiToken

PREFIX = "tly_"  # so that a scanner for leaked secrets can know one

# The maker's permissions are read each time, so a token loses whatever its maker loses.
_TOKEN = """
    SELECT t.id, t.name, t.made_by, t.revoked_at IS NULL AND u.is_active IS NOT FALSE, ARRAY(
        SELECT app_label || '.' || codename
        FROM auth_group_permissions granted JOIN auth_permission p ON p.id = granted.permission_id
        JOIN django_content_type c ON c.id = p.content_type_id
        WHERE granted.group_id = t.role_id AND (u.is_superuser IS NOT FALSE OR p.id IN (
            SELECT permission_id FROM auth_user_user_permissions WHERE user_id = u.id UNION ALL
            SELECT permission_id FROM auth_user_groups JOIN auth_group_permissions USING (group_id)
            WHERE user_id = u.id)))
    FROM billing_apitoken t LEFT JOIN auth_user u ON u.id = t.maker_id WHERE t.{} = %s ORDER BY t.id DESC LIMIT 1
"""


def _digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def add_token(name: str, role: Group, actor: Actor) -> tuple[ApiToken, str]:
    """With its secret, which cannot be had again."""
    check_may(actor, "add", ApiToken)
    try:
        ApiToken._meta.get_field("name").clean(name, None)
    except ValidationError as error:
        raise RuleError(f"“{name[:80]}” cannot name a token. {error.messages[0]}", "name") from None
    if ApiToken.objects.filter(name=name, revoked_at=None).exists():
        raise RuleError(f"There is already a token named {name}. Revoke it, or choose another name.", "name")
    permissions = role.permissions.values_list("content_type__app_label", "codename")
    if not all(actor.may(".".join(permission)) for permission in permissions):
        raise NotPermitted(f"The role {role} may do more than {actor} may.", "role")
    secret = PREFIX + secrets.token_urlsafe(32)
    token = ApiToken.objects.create(
        name=name, role=role, digest=_digest(secret), made_by=str(actor), maker_id=actor.user_id
    )
    record(actor, [Fact("api_token", "created", token.pk, name, new={"role": role.name})])
    return token, secret


@transaction.atomic
def revoke_token(token: ApiToken, actor: Actor) -> None:
    check_may(actor, "change", ApiToken)
    if not ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=Now()):
        raise RuleError(f"The token {token} has already been revoked.")
    record(actor, [Fact("api_token", "revoked", token.pk, token.name)])


def recognise(secret: str) -> tuple[int, Actor] | None:
    """The token's id, and the token as an actor. None unless it is in force."""
    for key, name, maker, in_force, permissions in fetch(_TOKEN.format("digest"), _digest(secret)):
        if in_force:
            return key, Actor(ActorKind.TOKEN.value, name, known_grant=Grant(maker, frozenset(permissions)))
    return None


def grant_of(name: str) -> Grant | None:
    """A token that is no longer in force may do nothing, but its maker still answers for it."""
    for _, _, maker, in_force, permissions in fetch(_TOKEN.format("name"), name):
        return Grant(maker, frozenset(permissions if in_force else ()))
    return None
