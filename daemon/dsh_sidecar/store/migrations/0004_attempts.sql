-- How far a live run has got, as JSON.
ALTER TABLE runs ADD COLUMN course BLOB;

-- What runs are found by. It is apart from their wide rows, so that a search reads little.
-- The daemon fills it, and `history`, for the runs that an earlier release stored.
CREATE TABLE run_facts (
    seq INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    -- When it was submitted or, once it has finished, when it ended.
    at INTEGER NOT NULL,
    is_finished INTEGER NOT NULL,
    -- It failed, and nobody has followed it up.
    is_failed INTEGER NOT NULL,
    review TEXT,
    -- When retention starts to count. NULL while it is live or awaits review.
    settled_at INTEGER,
    session_id TEXT,
    repository TEXT NOT NULL,
    cwd TEXT NOT NULL,
    -- The label and the goal, case-folded.
    words TEXT NOT NULL
);

CREATE INDEX run_facts_live ON run_facts (seq) WHERE NOT is_finished;
CREATE INDEX run_facts_failed ON run_facts (seq) WHERE is_failed;
CREATE INDEX run_facts_by_review ON run_facts (review) WHERE review IS NOT NULL;
CREATE INDEX run_facts_by_settling ON run_facts (settled_at) WHERE settled_at IS NOT NULL;
CREATE INDEX run_facts_by_session ON run_facts (session_id) WHERE session_id IS NOT NULL;
DROP INDEX runs_by_cwd;
DROP INDEX runs_by_session;

-- What each finished run did and spent in each lane. It outlives retention, and holds no goal.
CREATE TABLE history (
    run_id TEXT NOT NULL,
    lane TEXT NOT NULL,
    repo TEXT NOT NULL,
    day TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- Set in one row of each run, that of its last lane, like the three after it.
    is_last INTEGER NOT NULL,
    solved INTEGER NOT NULL,
    landed INTEGER NOT NULL,
    run_lacks_cost INTEGER NOT NULL,
    lacks_cost INTEGER NOT NULL,
    reported_usd REAL NOT NULL,
    priced_usd REAL NOT NULL,
    PRIMARY KEY (run_id, lane)
) WITHOUT ROWID;

-- Each covers one grouping, which then needs no sort.
CREATE INDEX history_by_repo ON history (repo, at, is_last, solved, landed, run_lacks_cost, reported_usd, priced_usd);
CREATE INDEX history_by_day ON history (day, at, is_last, solved, landed, run_lacks_cost, reported_usd, priced_usd);
CREATE INDEX history_by_lane
    ON history (lane, at, is_last, solved, landed, run_lacks_cost, lacks_cost, reported_usd, priced_usd);

CREATE TABLE pauses (
    name TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER,
    strikes INTEGER NOT NULL
);

INSERT INTO pauses SELECT agent_id, cause, until - 900000, until, 1 FROM sage_rests;
DROP TABLE sage_rests;

-- A run now carries the card of its lane.
DROP TABLE sage_lanes;
