-- While `wake_at` is the same as this, the job is blocked, and is not yet in its thread's line.
ALTER TABLE jobs ADD COLUMN run_at INTEGER;
-- For a child, ids with spaces between them. Its parent comes last.
ALTER TABLE jobs ADD COLUMN ancestors TEXT;

CREATE TABLE posts (
    n       INTEGER PRIMARY KEY AUTOINCREMENT,
    topic   TEXT NOT NULL,
    key     TEXT,
    data    TEXT,                       -- null once it is used up, when only its key is kept
    at      INTEGER NOT NULL,
    is_free INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE UNIQUE INDEX posts_key ON posts (topic, key) WHERE key IS NOT NULL;
CREATE INDEX posts_free ON posts (topic) WHERE is_free;
CREATE INDEX posts_expiring ON posts (at);

CREATE TABLE waits (
    n     INTEGER PRIMARY KEY AUTOINCREMENT,
    job   INTEGER NOT NULL,
    name  TEXT NOT NULL,
    topic TEXT NOT NULL,
    post  INTEGER,
    UNIQUE (job, name)
) STRICT;
CREATE INDEX waits_open ON waits (topic) WHERE post IS NULL;
CREATE INDEX waits_post ON waits (post) WHERE post IS NOT NULL;
