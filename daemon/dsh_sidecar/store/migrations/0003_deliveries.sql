-- Work that a dsh tool call began, and whose outcome its session has not had yet.
-- The row comes before the work, so that no crash leaves a run which nobody is owed.
CREATE TABLE deliveries (
    -- Also the request_id of the run or the orchestration.
    call_id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    -- Set for an orchestration.
    route_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s', 'now'))
) WITHOUT ROWID;

CREATE INDEX deliveries_by_session ON deliveries (session_id);
