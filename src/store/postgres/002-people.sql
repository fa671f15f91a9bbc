-- A copy of the same field of `detail`.
ALTER TABLE jobs ADD COLUMN needs_person boolean NOT NULL DEFAULT false;

-- For the console's lists. A job that runs alone and ends well is never in any of them.
CREATE INDEX jobs_inbox ON jobs (n) WHERE needs_person OR state = 'held';
CREATE INDEX jobs_dead ON jobs (task, reason, n) WHERE state = 'dead';
CREATE INDEX jobs_chatting ON jobs (n) WHERE thread NOT LIKE '%.hook';
CREATE INDEX jobs_children ON jobs (ancestors, n) WHERE ancestors IS NOT NULL;

-- When its job is removed, a key gives way to a digest of it. If the job was erased, no input that comes with the key is stored.
ALTER TABLE job_keys ADD COLUMN is_erased boolean NOT NULL DEFAULT false;

CREATE FUNCTION erased_name(plain text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN starts_with(plain, chr(31) || 'erased ') THEN plain
                ELSE chr(31) || 'erased ' || left(encode(sha256(convert_to(plain, 'UTF8')), 'hex'), 32) END
$$;

-- Look each up by itself, with `=`. A plan for `= ANY` or for a join that is made while there are few keys reads all
-- the keys of the task or tool, and goes on doing so as they grow.
CREATE FUNCTION spellings(plain text) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY[plain, erased_name(plain)]
$$;

-- All that stays of a post is what makes a repeat of its key harmless.
CREATE FUNCTION use_up(used bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM posts WHERE n = ANY (used) AND key IS NULL;
    UPDATE posts SET topic = erased_name(topic), key = erased_name(key), data = NULL, is_free = false WHERE n = ANY (used);
END $$;

CREATE FUNCTION drop_signals(topics text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_ties();
    PERFORM use_up(ARRAY(SELECT n FROM posts WHERE topic = ANY (topics) AND is_free));
END $$;

-- For retention and for erasure. The caller has locked the jobs. Only digests of their keys stay.
CREATE FUNCTION remove_jobs(gone bigint[], for_good boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    named record;
BEGIN
    -- The keys of gathered messages are found by the time that they were stored with.
    FOR named IN
        SELECT task, key, state, created_at, finished_at FROM jobs WHERE n = ANY (gone) AND key IS NOT NULL
        UNION SELECT j.task, k.key, j.state, j.created_at, j.finished_at
        FROM jobs j JOIN job_keys k ON k.finished_at = j.created_at AND k.job_id = j.id
        WHERE j.n = ANY (gone) AND j.thread IS NOT NULL
    LOOP
        WITH plain AS (DELETE FROM job_keys WHERE task = named.task AND key = named.key RETURNING *),
             erased AS (DELETE FROM job_keys WHERE task = named.task AND key = erased_name(named.key) RETURNING *)
        INSERT INTO job_keys
        SELECT task, erased_name(key), digest, job_id, named.state, named.created_at, named.finished_at, is_erased OR for_good
        FROM (TABLE plain UNION ALL TABLE erased ORDER BY finished_at DESC) AS latest ON CONFLICT DO NOTHING;
    END LOOP;
    UPDATE effect_keys k SET key = erased_name(key), result = '{"erased":true}',
        finished_at = (SELECT finished_at FROM jobs WHERE n = k.job)
    WHERE job = ANY (gone);
    DELETE FROM file_holds WHERE job = ANY (gone);
    DELETE FROM journal WHERE job = ANY (gone);
    DELETE FROM inputs WHERE job = ANY (gone);
    PERFORM recount(ARRAY(SELECT state FROM jobs WHERE n = ANY (gone)), '{}');
    DELETE FROM jobs WHERE n = ANY (gone);
END $$;

-- Those that are still finished. Returns how many.
CREATE FUNCTION erase_jobs(chosen bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    gone bigint[];
BEGIN
    PERFORM lock_ties();
    gone := ARRAY(SELECT n FROM jobs WHERE n = ANY (chosen) AND finished_at IS NOT NULL ORDER BY id FOR UPDATE);
    UPDATE files SET untaken = 0 WHERE id = ANY (ARRAY(SELECT file FROM file_holds WHERE job = ANY (gone)));
    UPDATE effect_keys SET args_digest = '' WHERE job = ANY (gone);
    UPDATE jobs SET behind = NULL WHERE behind = ANY (gone);
    PERFORM use_up(ARRAY(SELECT post FROM waits WHERE job = ANY (gone) AND post IS NOT NULL));
    PERFORM remove_jobs(gone, true);
    RETURN cardinality(gone);
END $$;

-- Takes away what still speaks of jobs that have gone. The caller has `lock_ties`.
CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    instead CONSTANT text := '"text":"This was about a job that has since been removed"';
BEGIN
    UPDATE alerts SET latest = regexp_replace(latest, '"text":"([^"\\]|\\.)*"', instead)
    WHERE strpos(latest, '"job":"') > 0 AND strpos(latest, instead) = 0
        AND NOT EXISTS (SELECT FROM jobs WHERE id = substring(latest FROM '"job":"([^"]*)"'));
    DELETE FROM notes WHERE name > 'thread/' AND name < 'thread0'
        AND NOT EXISTS (SELECT FROM jobs WHERE thread = substr(name, 8) AND finished_at IS NULL)
        AND NOT EXISTS (SELECT FROM jobs WHERE thread = substr(name, 8) AND state = 'done')
        AND NOT EXISTS (SELECT FROM jobs WHERE thread = substr(name, 8) AND state IN ('dead', 'cancelled'));
END $$;

-- As before, with `needs_person`, and with keys of which only a digest is left. Each of its statements finds its rows
-- by a key. Left to choose, the server plans the update of a job anew for each write, which takes longer than the write.
CREATE OR REPLACE FUNCTION write_jobs(writes jsonb)
RETURNS TABLE (outcome text, owner_call text, owner_digest text, owner_result text) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan AS $$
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
            FROM jsonb_to_recordset(w.keys) AS k (tool text, key text, call_id text, args_digest text),
                unnest(spellings(k.key)) AS spelling,
                LATERAL (SELECT * FROM effect_keys WHERE tool = k.tool AND key = spelling LIMIT 1) AS e
            WHERE k.args_digest IS NOT NULL AND e.call_id <> k.call_id;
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
