-- A client's `key` and `thread` are stored under its name.
ALTER TABLE jobs ADD COLUMN client TEXT;
CREATE INDEX jobs_client ON jobs (client) WHERE client IS NOT NULL;
-- For a child, a JSON list with the id, task, thread, batch and creation of each ancestor.
ALTER TABLE jobs ADD COLUMN sponsors TEXT;
ALTER TABLE files ADD COLUMN client TEXT;

-- Money is in ten-thousand-millionths.
ALTER TABLE batches ADD COLUMN max_cost INTEGER;

CREATE TABLE accounts (
    period  INTEGER NOT NULL,
    name    TEXT NOT NULL,
    used    INTEGER NOT NULL,           -- with the worst case of each request that is not settled
    ends_at INTEGER NOT NULL,
    PRIMARY KEY (period, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE holds (
    hold   TEXT NOT NULL,
    period INTEGER NOT NULL,
    name   TEXT NOT NULL,
    amount INTEGER NOT NULL,
    until  INTEGER NOT NULL,
    PRIMARY KEY (hold, period, name)
) STRICT, WITHOUT ROWID;
