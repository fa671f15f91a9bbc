-- A copy of the same field of `detail`.
ALTER TABLE jobs ADD COLUMN needs_person boolean NOT NULL DEFAULT false;

-- For the console's lists. A job that runs alone and ends well is never in any of them.
CREATE INDEX jobs_inbox ON jobs (n) WHERE needs_person OR state = 'held';
CREATE INDEX jobs_dead ON jobs (task, reason, n) WHERE state = 'dead';
CREATE INDEX jobs_chatting ON jobs (n) WHERE thread NOT LIKE '%.hook';
CREATE INDEX jobs_children ON jobs (ancestors, n) WHERE ancestors IS NOT NULL;

-- As before, with `needs_person`.
CREATE OR REPLACE FUNCTION write_jobs(writes jsonb)
RETURNS TABLE (outcome text, owner_call text, owner_digest text, owner_result text) LANGUAGE plpgsql AS $$
DECLARE
    w record;
    was record;
    change record;
    left_states text[];
    entered_states text[];
BEGIN
    IF EXISTS (
        SELECT FROM jsonb_to_recordset(writes) AS it (job text, has_ties boolean, finished_at bigint)
        WHERE it.has_ties OR (SELECT thread IS NOT NULL AND coalesce(finished_at, it.finished_at) IS NOT NULL
                              FROM jobs WHERE id = it.job)
    ) THEN
        PERFORM lock_ties();
    END IF;
    FOR w IN SELECT * FROM jsonb_to_recordset(writes) AS (
        job text, version bigint, entries text[], state text, reason text, queue text, wake_at bigint, progress bigint,
        unsettled boolean, finished_at bigint, detail text, definition text[], keys jsonb, behind text[], alerts jsonb,
        needs_person boolean)
    LOOP
        SELECT n, state, thread, finished_at, blocked INTO was FROM jobs WHERE id = w.job AND version = w.version FOR UPDATE;
        outcome := CASE WHEN FOUND THEN 'committed' ELSE 'stale' END;
        IF FOUND AND w.keys <> '[]' THEN
            SELECT e.call_id, e.args_digest, e.result INTO owner_call, owner_digest, owner_result
            FROM jsonb_to_recordset(w.keys) AS k (tool text, key text, call_id text, args_digest text)
            JOIN effect_keys e ON e.tool = k.tool AND e.key = k.key AND e.call_id <> k.call_id
            WHERE k.args_digest IS NOT NULL;
            outcome := CASE WHEN FOUND THEN 'key_taken' ELSE outcome END;
        END IF;
        RETURN NEXT;
        CONTINUE WHEN outcome <> 'committed';

        INSERT INTO journal
        SELECT was.n, (SELECT coalesce(max(seq), 0) FROM journal WHERE job = was.n) + place, entry
        FROM unnest(w.entries) WITH ORDINALITY AS new (entry, place);
        IF w.definition IS NOT NULL THEN
            INSERT INTO definitions VALUES (w.definition[1], w.definition[2]) ON CONFLICT DO NOTHING;
        END IF;
        IF w.keys <> '[]' THEN
            FOR change IN SELECT * FROM jsonb_to_recordset(w.keys) AS (tool text, key text, call_id text, args_digest text, result text) LOOP
                IF change.args_digest IS NOT NULL THEN
                    INSERT INTO effect_keys VALUES (change.tool, change.key, change.call_id, was.n, change.args_digest)
                    ON CONFLICT DO NOTHING;
                    CONTINUE;
                ELSIF change.result IS NOT NULL THEN
                    UPDATE effect_keys SET result = change.result
                    WHERE tool = change.tool AND key = change.key AND call_id = change.call_id;
                ELSE
                    DELETE FROM effect_keys WHERE tool = change.tool AND key = change.key AND call_id = change.call_id;
                END IF;
                UPDATE jobs SET behind = NULL WHERE behind = was.n;
            END LOOP;
        END IF;
        IF w.alerts <> '[]' THEN
            PERFORM raise_alerts(w.alerts);
        END IF;
        IF was.thread IS NOT NULL AND was.finished_at IS NOT NULL AND w.finished_at IS NULL THEN
            was.blocked := EXISTS (SELECT FROM jobs WHERE thread = was.thread AND finished_at IS NULL);
        END IF;
        UPDATE jobs SET version = version + 1, state = w.state, reason = w.reason, queue = w.queue, wake_at = w.wake_at,
            progress = w.progress, unsettled = w.unsettled, finished_at = w.finished_at, detail = w.detail,
            definition = coalesce(w.definition[1], definition), blocked = was.blocked,
            needs_person = coalesce(w.needs_person, false),
            behind = (SELECT job FROM effect_keys WHERE tool = w.behind[1] AND key = w.behind[2] AND result IS NULL)
        WHERE n = was.n;
        IF was.thread IS NOT NULL AND w.finished_at IS NOT NULL THEN
            PERFORM pass_thread_on(was.thread);
        END IF;
        left_states := left_states || was.state::text;
        entered_states := entered_states || w.state;
    END LOOP;
    PERFORM recount(left_states, entered_states);
END $$;
