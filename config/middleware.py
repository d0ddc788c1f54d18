from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest

View = Callable[[HttpRequest], HttpResponse]


def refuse_nul(get_response: View) -> View:
    """PostgreSQL's text holds no NUL. Forms refuse it by themselves, but list filters and lookups are no forms."""

    def middleware(request: HttpRequest) -> HttpResponse:
        # The API checks each value itself, and refuses in its own format.
        if "%00" in request.get_full_path() and not request.path.startswith("/api/"):
            return HttpResponseBadRequest("An address cannot hold a NUL character.", content_type="text/plain")
        return get_response(request)

    return middleware
