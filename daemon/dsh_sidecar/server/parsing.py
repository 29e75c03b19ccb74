"""Turns a client's line into a message, or into the error that says what is wrong with it."""

import msgspec
from msgspec import UNSET, Raw

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Envelope, Method, P, R, RequestId

_SHAPE = 'Send one object a line, like {"jsonrpc":"2.0","id":1,"method":"hello"}.'
_MAX_CAUSE = 400


class _IdOnly(msgspec.Struct):
    id: RequestId = None


_decode_envelope = msgspec.json.Decoder(Envelope).decode


def _decode_whole(line: bytes) -> Envelope:
    try:
        return _decode_envelope(line)
    except msgspec.ValidationError:
        # Decoding stops at the first wrong type. Broken syntax after it is the greater fault.
        msgspec.json.decode(line, type=Raw)
        raise


def parse_envelope(line: bytes) -> Envelope | SidecarError:
    """An error carries the request's `id` in its data, where that could be read."""
    try:
        message = _decode_whole(line)
    except msgspec.ValidationError as error:
        cause = str(error)[:_MAX_CAUSE]
    except (ValueError, RecursionError) as error:
        return SidecarError("PARSE_ERROR", f"The line is not valid JSON: {str(error)[:_MAX_CAUSE]}. {_SHAPE}")
    else:
        if message.method is not UNSET or message.result or message.error is not UNSET:
            return message
        cause = "it has no `method`"
    try:
        request_id = msgspec.json.decode(line, type=_IdOnly).id
    except (ValueError, RecursionError):
        request_id = None
    return SidecarError("INVALID_REQUEST", f"Not a JSON-RPC 2.0 request: {cause}. {_SHAPE}", id=request_id)


def parse_params(method: Method[P, R], params: Raw) -> P:
    try:
        return msgspec.json.decode(params if params and params != Raw(b"null") else b"{}", type=method.params)
    except (ValueError, RecursionError) as error:
        if method.explain_invalid and isinstance(error, msgspec.ValidationError):
            raise method.explain_invalid(error) from None
        names = ", ".join(method.params.__struct_encode_fields__) or "none"
        raise SidecarError(
            "INVALID_PARAMS",
            f"Invalid params for {method.name}: {str(error)[:_MAX_CAUSE]}. Its named params: {names}.",
        ) from None
