"""Errors that cross the socket."""

# JSON-RPC reserves numbers for its own faults. Ours share one, and differ in `data.code`.
_RPC_NUMBERS = {
    "PARSE_ERROR": -32700,
    "INVALID_REQUEST": -32600,
    "METHOD_NOT_FOUND": -32601,
    "INVALID_PARAMS": -32602,
    "INTERNAL": -32603,
}
_APPLICATION_ERROR = -32000


class SidecarError(Exception):
    """A refusal or a failure. `code` is stable; `message` names the cause and the next step."""

    def __init__(self, code: str, message: str, /, **data: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    @property
    def rpc_number(self) -> int:
        return _RPC_NUMBERS.get(self.code, _APPLICATION_ERROR)
