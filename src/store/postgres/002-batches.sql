ALTER TABLE batches ADD COLUMN about text;
ALTER TABLE batches ADD COLUMN is_sample boolean NOT NULL DEFAULT false;
ALTER TABLE batches ADD COLUMN max_dead bigint;

-- Whether a row whose job this is gets a new one. A job that is past keeping counts as done.
CREATE FUNCTION redoes(redo text, through bigint, job bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN redo IS NOT NULL AND coalesce(job, 0) <= through AND coalesce(
        (SELECT CASE WHEN state = 'done' THEN redo = 'all'
                     WHEN state = 'dead' OR (state = 'cancelled' AND reason IS NOT NULL) THEN redo <> 'unfinished'
                     ELSE state = 'cancelled' AND redo <> 'dead' END
         FROM jobs WHERE n = job),
        redo = 'all');
END $$;

-- For a job that has just been added, and never runs.
CREATE FUNCTION end_job(job bigint, ended jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET state = ended ->> 'state', reason = ended ->> 'reason', finished_at = (ended ->> 'at')::bigint,
        detail = ended ->> 'detail', queue = NULL, wake_at = NULL
    WHERE n = job;
    INSERT INTO journal SELECT job, seq, entry FROM jsonb_array_elements_text(ended -> 'journal') WITH ORDINALITY AS it (entry, seq);
END $$;
