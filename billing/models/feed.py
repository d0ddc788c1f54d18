from django.db import models


class EventType(models.TextChoices):
    """What other systems can hear of. But for a run's end, these are types of the trail."""

    DOCUMENT_COMPLETED = "document.completed", "An invoice or a credit note was numbered."
    DOCUMENT_PAID = "document.paid", "An invoice has nothing left to pay."
    CONTRACT_ACTIVATED = "contract.activated", "A draft contract became active."
    CONTRACT_CHANGED = "contract.changed", "An active contract was changed."
    CONTRACT_RENEWED = "contract.renewed", "A contract's renewal was drafted."
    CONTRACT_EXPIRED = "contract.expired", "A contract expired."
    PAYMENT_MATCHED = "payment.matched", "A payment was matched."
    RUN_FINISHED = "run.finished", "A run ended, in whatever way."


class FeedEntry(models.Model):
    """Numbers the events of one row of the trail, or a run's end, once that has committed."""

    last = models.BigIntegerField(primary_key=True)  # the number of its last event
    size = models.IntegerField()
    type = models.CharField(max_length=30, db_collation="C")
    at = models.DateTimeField()
    trail_id = models.BigIntegerField(null=True)
    run_id = models.UUIDField(null=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["type", "last"], name="feed_by_type")]

    def __str__(self) -> str:
        return f"{self.type} to {self.last}"


class FeedProgress(models.Model):
    """One row: the ranges of the trail's ids in which the feed has yet to look."""

    unread = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "The feed's progress"
