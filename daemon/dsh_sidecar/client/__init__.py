"""The socket client. It blocks, because a command does one thing at a time."""
