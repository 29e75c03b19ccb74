-- What a learner knows is its checkpoint, and then its outcomes in the order of their revisions.
-- No table here holds a goal, a result or a credential.
CREATE TABLE sage_learners (
    name TEXT PRIMARY KEY,
    revision INTEGER NOT NULL
);

CREATE TABLE sage_checkpoints (
    learner TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,
    body BLOB NOT NULL
);

CREATE TABLE sage_outcomes (
    learner TEXT NOT NULL,
    revision INTEGER NOT NULL,
    -- The `sage/outcome` event as JSON.
    event BLOB NOT NULL,
    PRIMARY KEY (learner, revision)
);

CREATE TABLE sage_routes (
    -- The running total of the rows' sizes, so that one range delete bounds the table.
    position INTEGER PRIMARY KEY,
    route_id TEXT NOT NULL UNIQUE,
    learner TEXT NOT NULL,
    plan BLOB NOT NULL,
    -- NULL until it is learned from.
    revision INTEGER,
    -- What was learned, while that is only the children's word and may be corrected.
    provisional BLOB
);

CREATE TABLE sage_orchestrations (
    seq INTEGER PRIMARY KEY,
    route_id TEXT NOT NULL UNIQUE,
    request_id TEXT,
    session_id TEXT,
    -- The final Orchestration as JSON.
    view BLOB NOT NULL
);

CREATE INDEX sage_orchestrations_by_request ON sage_orchestrations (request_id);

-- Each baro lane as last declared, for the runs that name only the lane.
CREATE TABLE sage_lanes (
    lane TEXT PRIMARY KEY,
    card BLOB NOT NULL
);

CREATE TABLE sage_rests (
    agent_id TEXT PRIMARY KEY,
    cause TEXT NOT NULL,
    until INTEGER NOT NULL
);

CREATE TABLE sage_durations (
    seq INTEGER PRIMARY KEY,
    lane TEXT NOT NULL,
    cwd TEXT NOT NULL,
    duration_ms INTEGER NOT NULL
);
