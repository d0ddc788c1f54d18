"""Refusals, as the problem details of RFC 9457."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, NotRequired

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import HttpError, ValidationError
from typing_extensions import TypedDict

from background.errors import Refused, Unavailable
from billing.calc.errors import Conflict, NotEligible, RuleError
from billing.history.permissions import NotPermitted
from billing.imports.faults import MOST_FAULTS

MEDIA_TYPE = "application/problem+json"
_FAULTS_IN_THE_DETAIL = 3
# Where pydantic's own words would not say what to do.
_MESSAGES = {
    "missing": "This is required.",
    "extra_forbidden": "There is no such field.",
    "dict_type": "This must be an object.",
    "model_type": "This must be an object.",
    "list_type": "This must be a list.",
}
logger = logging.getLogger("tallyrun.api")


class FaultDetails(TypedDict):
    detail: str
    field: NotRequired[str]
    row: NotRequired[int]
    pointer: NotRequired[str]
    parameter: NotRequired[str]


class ProblemDetails(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FaultDetails]


class Fault(NamedTuple):
    """With the way to it through the body or, for one that is not in the body, the name of a parameter."""

    detail: str
    path: Sequence[str | int] = ()
    parameter: str = ""

    def details(self) -> FaultDetails:
        details: FaultDetails = {"detail": self.detail}
        if self.parameter:
            return {**details, "field": self.parameter, "parameter": self.parameter}
        for step in self.path:
            if isinstance(step, int):
                details["row"] = step + 1
            else:
                details["field"] = step
        steps = (str(step).replace("~", "~0").replace("/", "~1") for step in self.path)
        return {**details, "pointer": "/".join(["#", *steps])}

    def __str__(self) -> str:
        details = self.details()
        place = [*([f"row {details['row']}"] if "row" in details else []), *filter(None, [details.get("field")])]
        return f"{', '.join(place)}: {self.detail}" if place else self.detail


class Problem(HttpError):
    def __init__(
        self, status: int, detail: str = "", faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
    ) -> None:
        if not detail:
            more = len(faults) - _FAULTS_IN_THE_DETAIL
            told = [*map(str, faults[:_FAULTS_IN_THE_DETAIL]), *([f"And {more:,} more."] if more > 0 else [])]
            detail = " ".join(told)
        super().__init__(status, detail)
        self.faults, self.headers = faults[:MOST_FAULTS], headers

    @classmethod
    def at(cls, *path: str | int, detail: str, status: int = 422) -> "Problem":
        return cls(status, faults=[Fault(detail, path)])

    @classmethod
    def of_parameter(cls, name: str, detail: str, status: int = 422) -> "Problem":
        return cls(status, faults=[Fault(detail, parameter=name)])

    def response(self) -> HttpResponse:
        body: ProblemDetails = {
            "type": "about:blank",
            "title": HTTPStatus(self.status_code).phrase,
            "status": self.status_code,
            "detail": self.message,
            "errors": [fault.details() for fault in self.faults],
        }
        return JsonResponse(body, status=self.status_code, content_type=MEDIA_TYPE, headers=self.headers)


def status_of(error: Exception) -> int:
    if isinstance(error, NotPermitted):
        return 403
    return 409 if isinstance(error, Conflict | NotEligible | Unavailable) else 422


def problem_response(request: HttpRequest, error: Any) -> HttpResponse:
    return _as_problem(request, error).response()


def _as_problem(request: HttpRequest, error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case HttpError() if isinstance(error.__cause__, Problem):  # django-ninja wraps what its parser raises.
            return error.__cause__
        case HttpError():
            return Problem(422, "The body could not be read.")
        case ValidationError():
            return Problem(422, faults=[_fault(each) for each in error.errors[:MOST_FAULTS]])
        case RuleError() if error.field:
            return Problem.at(error.field, detail=str(error), status=status_of(error))
        case RuleError() | Refused():
            return Problem(status_of(error), str(error))
    logger.error("%s %s failed", request.method, request.path, exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        return Problem(503, "The database could not be reached. Try again.", headers={"Retry-After": "5"})
    return Problem(500, "Something went wrong, and the server's log says what.")


def _fault(error: Mapping[str, Any]) -> Fault:
    source, *path = error["loc"]
    detail = error.get("ctx", {}).get("error") or _MESSAGES.get(error["type"]) or f"{error['msg']}."
    if source == "body":
        return Fault(detail, path[1:])  # The first step is the name of the view's argument.
    return Fault(detail, parameter=str(path[-1]))
