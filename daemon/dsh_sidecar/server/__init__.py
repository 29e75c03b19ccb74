"""The socket, dispatch, the lock and systemd: what puts the daemon together."""
