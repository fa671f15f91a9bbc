-- The daemon, hosted by a command, that was last asked about the job. It claims no other job.
ALTER TABLE jobs ADD COLUMN guest TEXT;
CREATE INDEX jobs_invited ON jobs (guest, queue, priority DESC, progress DESC)
    WHERE guest IS NOT NULL AND queue IS NOT NULL AND blocked = 0 AND behind IS NULL;

-- What the job's records may use.
ALTER TABLE jobs ADD COLUMN format INTEGER NOT NULL DEFAULT 1;

-- Retention believes the clock as far as the latest time that is stored.
INSERT INTO notes SELECT 'clock', json_object('seen', max(seen)) FROM (
    SELECT (SELECT created_at FROM jobs ORDER BY n DESC LIMIT 1) AS seen
    UNION ALL SELECT max(finished_at) FROM job_keys
    UNION ALL SELECT max(finished_at) FROM effect_keys
    UNION ALL SELECT max(period) FROM tallies)
HAVING max(seen) IS NOT NULL;
