"""The proxy's own error replies."""

from starlette.responses import JSONResponse


class Refusal(Exception):
    """Raised before a reply has begun. Its message never quotes a request, which may hold keys."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self._headers = headers

    def response(self) -> JSONResponse:
        """Every SDK finds a message in this shape."""
        error = {"type": "warmprefix_proxy_error", "code": self.status, "message": f"warmprefix: {self}"}
        return JSONResponse({"type": "error", "error": error}, self.status, self._headers)
