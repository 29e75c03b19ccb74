-- A run's folder holds the evidence. This table says which runs exist, and keeps how each ended.
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    request_id TEXT UNIQUE,
    -- 'admitting' was never acknowledged, so a new daemon may discard it.
    state TEXT NOT NULL CHECK (state IN ('admitting', 'live', 'finished')),
    cwd TEXT NOT NULL,
    session_id TEXT,
    created_at INTEGER NOT NULL,
    finished_at INTEGER,
    bytes INTEGER NOT NULL DEFAULT 0,
    -- The request as JSON, without `env`.
    request BLOB NOT NULL,
    -- The final Run as JSON.
    view BLOB
);

CREATE INDEX runs_unfinished ON runs (seq) WHERE state != 'finished';
CREATE INDEX runs_by_end ON runs (finished_at, bytes, run_id) WHERE finished_at IS NOT NULL;
CREATE INDEX runs_by_cwd ON runs (cwd);
CREATE INDEX runs_by_session ON runs (session_id) WHERE session_id IS NOT NULL;
