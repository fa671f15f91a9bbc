-- The daemon, hosted by a command, that was last asked about the job. It claims no other job.
ALTER TABLE jobs ADD COLUMN guest TEXT;
CREATE INDEX jobs_invited ON jobs (guest, queue, priority DESC, progress DESC)
    WHERE guest IS NOT NULL AND queue IS NOT NULL AND blocked = 0 AND behind IS NULL;
