"""The socket client. It blocks and uses the standard library alone, so that commands start fast."""
