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

# Besides these, every code with INVALID in it says that the input was wrong, and that nothing was done.
_BAD_INPUT = ("COMMAND_NOT_FOUND", "CREDENTIAL_EXPOSED", "LANE_NOT_FOUND", "RUN_AMBIGUOUS", "RUN_NOT_FOUND")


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

    @property
    def exit_code(self) -> int:
        return 2 if "INVALID" in self.code or self.code in _BAD_INPUT else 1
