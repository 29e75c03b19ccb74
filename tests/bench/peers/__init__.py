"""dsh-sidecar beside supervisord, pm2 and pueue, and against its own targets."""
