-- A copy of the same field of `detail`.
ALTER TABLE jobs ADD COLUMN needs_person INTEGER NOT NULL DEFAULT 0;

-- For the console's lists. A job that runs alone and ends well is never in any of them.
CREATE INDEX jobs_inbox ON jobs (n) WHERE needs_person OR state = 'held';
CREATE INDEX jobs_dead ON jobs (task, reason) WHERE state = 'dead';
CREATE INDEX jobs_chatting ON jobs (n) WHERE thread NOT LIKE '%.hook';
CREATE INDEX jobs_children ON jobs (ancestors) WHERE ancestors IS NOT NULL;

-- When its job is removed, a key gives way to a digest of it. If the job was erased, no input that comes with the key is stored.
ALTER TABLE job_keys ADD COLUMN is_erased INTEGER NOT NULL DEFAULT 0;
