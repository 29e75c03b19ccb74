"""What a keeper and a daemon agree on: the files in the keeper's folder, and the commands."""

FORMAT = 1

# Written by the keeper. The status is replaced atomically; once it has `endedAt`, the output is whole.
STREAM = "stream.jsonl"
STDERR = "stderr.log"
STATUS = "status.json"

# Two FIFOs that the keeper holds open for life. End-of-file on WAKE is how a daemon knows that it
# is gone, which no reused pid or reboot can fake.
WAKE = "wake"
CONTROL = "control"

# Lines on CONTROL. Repeating GO or STOP changes nothing.
GO = b"go"
STOP = b"stop"  # followed by the cause
INPUT = b"input"  # followed by a line for baro's stdin
CLOSE_INPUT = b"close-input"
