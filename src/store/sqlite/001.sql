-- Times are microseconds since 1970. JSON is text.

CREATE TABLE definitions (
    hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

-- One summary for each job. `n` is never reused, since batches may still point at a removed job.
CREATE TABLE jobs (
    n           INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    task        TEXT NOT NULL,
    key         TEXT,
    thread      TEXT,
    batch       TEXT,
    priority    INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    definition  TEXT NOT NULL,
    version     INTEGER NOT NULL DEFAULT 0,
    claim       INTEGER NOT NULL DEFAULT 0,
    host        TEXT NOT NULL DEFAULT '',   -- who made that claim, where hosts share the store
    state       TEXT NOT NULL,
    reason      TEXT,
    queue       TEXT,
    wake_at     INTEGER,
    progress    INTEGER NOT NULL DEFAULT 0,
    unsettled   INTEGER NOT NULL DEFAULT 0,
    finished_at INTEGER,
    blocked     INTEGER NOT NULL DEFAULT 0, -- another job has its thread
    behind      INTEGER,                    -- the job whose call has the key that this one needs
    detail      TEXT NOT NULL DEFAULT '{}'
) STRICT;

CREATE INDEX jobs_ready ON jobs (queue, priority DESC, progress DESC)
    WHERE queue IS NOT NULL AND blocked = 0 AND behind IS NULL;
CREATE INDEX jobs_waking ON jobs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX jobs_state ON jobs (state);
CREATE INDEX jobs_thread ON jobs (thread, finished_at, blocked) WHERE thread IS NOT NULL;
CREATE INDEX jobs_behind ON jobs (behind) WHERE behind IS NOT NULL;
CREATE INDEX jobs_expiring ON jobs (finished_at) WHERE state IN ('done', 'cancelled') AND unsettled = 0;

-- Apart from the summary, which is rewritten at every step.
CREATE TABLE inputs (
    job  INTEGER PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE journal (
    job   INTEGER NOT NULL,
    seq   INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (job, seq)
) STRICT, WITHOUT ROWID;

-- Kept by triggers, so that `status` costs the same with any backlog.
CREATE TABLE counts (
    state TEXT PRIMARY KEY,
    jobs  INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
INSERT INTO counts (state) VALUES ('queued'), ('running'), ('held'), ('done'), ('dead'), ('cancelled');

CREATE TRIGGER count_added AFTER INSERT ON jobs BEGIN
    UPDATE counts SET jobs = jobs + 1 WHERE state = new.state;
END;
CREATE TRIGGER count_changed AFTER UPDATE OF state ON jobs WHEN old.state <> new.state BEGIN
    UPDATE counts SET jobs = jobs - 1 WHERE state = old.state;
    UPDATE counts SET jobs = jobs + 1 WHERE state = new.state;
END;
CREATE TRIGGER count_removed AFTER DELETE ON jobs BEGIN
    UPDATE counts SET jobs = jobs - 1 WHERE state = old.state;
END;

-- The last three columns are filled in when retention removes the job.
CREATE TABLE job_keys (
    task        TEXT NOT NULL,
    key         TEXT NOT NULL,
    digest      TEXT NOT NULL,
    job_id      TEXT NOT NULL,
    state       TEXT,
    created_at  INTEGER,
    finished_at INTEGER,
    PRIMARY KEY (task, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX job_keys_expiring ON job_keys (finished_at) WHERE finished_at IS NOT NULL;

-- `finished_at` is filled in when retention removes the job.
CREATE TABLE effect_keys (
    tool        TEXT NOT NULL,
    key         TEXT NOT NULL,
    call_id     TEXT NOT NULL,
    job         INTEGER NOT NULL,
    args_digest TEXT NOT NULL,
    result      TEXT,
    finished_at INTEGER,
    UNIQUE (tool, key)
) STRICT;
CREATE INDEX effect_keys_job ON effect_keys (job);
CREATE INDEX effect_keys_expiring ON effect_keys (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE batches (
    n          INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE,
    digest     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    closed     INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX batches_digest ON batches (digest);

-- A row whose key was known points at the earlier job.
CREATE TABLE batch_rows (
    batch    INTEGER NOT NULL,
    position INTEGER NOT NULL,
    job      INTEGER NOT NULL,
    PRIMARY KEY (batch, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE notes (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE alerts (
    topic     TEXT PRIMARY KEY,
    latest    TEXT NOT NULL,
    unsent    INTEGER NOT NULL,
    last_sent INTEGER
) STRICT;

CREATE TABLE tallies (
    period INTEGER NOT NULL,
    series TEXT NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (period, series)
) STRICT, WITHOUT ROWID;
