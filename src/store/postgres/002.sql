-- The daemon, hosted by a command, that was last asked about the job. It claims no other job.
ALTER TABLE jobs ADD COLUMN guest text COLLATE "C";

-- A claim sees no job of a newer format than its session reads. A host that does not say reads the first.
ALTER TABLE jobs ADD COLUMN format integer NOT NULL DEFAULT 1;
CREATE OR REPLACE VIEW ready AS SELECT * FROM jobs WHERE queue IS NOT NULL AND NOT blocked AND behind IS NULL
    AND format <= coalesce(nullif(current_setting('rienda.reads', true), ''), '1')::integer;

-- Retention believes the clock as far as the latest time that is stored.
INSERT INTO notes SELECT 'clock', json_build_object('seen', seen) FROM greatest(
    (SELECT created_at FROM jobs ORDER BY n DESC LIMIT 1),
    (SELECT max(finished_at) FROM job_keys),
    (SELECT max(finished_at) FROM effect_keys),
    (SELECT max(period) FROM tallies)) AS seen
WHERE seen IS NOT NULL;

-- As before, with the highest priority of each kind.
CREATE OR REPLACE VIEW ready_kinds AS
    WITH RECURSIVE kinds AS (
        (SELECT queue, definition, priority FROM ready ORDER BY 1, 2, 3 DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM kinds, LATERAL (
            SELECT queue, definition, priority FROM ready
            WHERE (queue, definition) > (kinds.queue, kinds.definition) ORDER BY 1, 2, 3 DESC LIMIT 1) AS next)
    SELECT * FROM kinds;

CREATE VIEW invited AS SELECT * FROM ready WHERE guest IS NOT NULL;
CREATE INDEX jobs_invited ON jobs (guest, queue, definition, priority DESC, progress DESC, n)
    WHERE guest IS NOT NULL AND queue IS NOT NULL AND NOT blocked AND behind IS NULL;

-- As `ready_kinds`. Asking with `>`, in the order of `jobs_invited`, keeps the planner from `jobs_ready`, in
-- which it would walk past the jobs that are left alone.
CREATE VIEW invited_kinds AS
    WITH RECURSIVE kinds AS (
        (SELECT guest, queue, definition, priority FROM invited ORDER BY 1, 2, 3, 4 DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM kinds, LATERAL (
            SELECT guest, queue, definition, priority FROM invited
            WHERE (guest, queue, definition) > (kinds.guest, kinds.queue, kinds.definition)
            ORDER BY 1, 2, 3, 4 DESC LIMIT 1) AS next)
    SELECT * FROM kinds;

-- Locks the best of a queue's jobs, and lists them in order.
CREATE FUNCTION best_ready(of_queue text, runnable text[], most bigint, untried_first boolean)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    -- Not from `ready_kinds`, or each share of a queue would list those of all the others.
    kinds text[] := ARRAY(
        WITH RECURSIVE own AS (
            (SELECT definition FROM ready WHERE queue = of_queue ORDER BY 1 LIMIT 1)
            UNION ALL
            SELECT next.* FROM own, LATERAL (
                SELECT definition FROM ready WHERE queue = of_queue AND definition > own.definition ORDER BY 1 LIMIT 1) AS next)
        SELECT definition FROM own WHERE runnable IS NULL OR definition = ANY (runnable));
BEGIN
    IF untried_first THEN
        RETURN ARRAY(
            SELECT n FROM unnest(kinds) AS kind,
            LATERAL (SELECT priority AS top FROM ready WHERE queue = of_queue AND definition = kind
                     ORDER BY priority DESC LIMIT 1) AS a,
            LATERAL (SELECT progress AS lowest FROM ready WHERE queue = of_queue AND definition = kind AND priority = top
                     ORDER BY progress LIMIT 1) AS b,
            LATERAL (SELECT n FROM ready
                     WHERE queue = of_queue AND definition = kind AND priority = top AND progress = lowest
                     ORDER BY n LIMIT most FOR UPDATE SKIP LOCKED) AS c
            ORDER BY top DESC, lowest, n LIMIT most);
    END IF;
    RETURN ARRAY(
        SELECT n FROM unnest(kinds) AS kind,
        LATERAL (SELECT n, priority, progress FROM ready WHERE queue = of_queue AND definition = kind
                 ORDER BY priority DESC, progress DESC, n LIMIT most FOR UPDATE SKIP LOCKED) AS c
        ORDER BY priority DESC, progress DESC, n LIMIT most);
END $$;

-- The same for a guest. `guest = ANY` is for the planner too: with `=` it would drop `guest` from the
-- order, and `jobs_ready` would then fit as well.
CREATE FUNCTION best_invited(of_guest text, of_queue text, runnable text[], most bigint, untried_first boolean)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    kinds text[] := ARRAY(SELECT definition FROM invited_kinds
                          WHERE guest = of_guest AND queue = of_queue AND (runnable IS NULL OR definition = ANY (runnable)));
BEGIN
    IF untried_first THEN
        RETURN ARRAY(
            SELECT n FROM unnest(kinds) AS kind,
            LATERAL (SELECT priority AS top FROM invited
                     WHERE guest = ANY (ARRAY[of_guest]) AND queue = of_queue AND definition = kind
                     ORDER BY guest, priority DESC LIMIT 1) AS a,
            LATERAL (SELECT progress AS lowest FROM invited
                     WHERE guest = ANY (ARRAY[of_guest]) AND queue = of_queue AND definition = kind AND priority = top
                     ORDER BY guest DESC, progress LIMIT 1) AS b,
            LATERAL (SELECT n FROM invited
                     WHERE guest = ANY (ARRAY[of_guest]) AND queue = of_queue AND definition = kind
                         AND priority = top AND progress = lowest
                     ORDER BY guest, n LIMIT most FOR UPDATE SKIP LOCKED) AS c
            ORDER BY top DESC, lowest, n LIMIT most);
    END IF;
    RETURN ARRAY(
        SELECT n FROM unnest(kinds) AS kind,
        LATERAL (SELECT n, priority, progress FROM invited
                 WHERE guest = ANY (ARRAY[of_guest]) AND queue = of_queue AND definition = kind
                 ORDER BY guest, priority DESC, progress DESC, n LIMIT most FOR UPDATE SKIP LOCKED) AS c
        ORDER BY priority DESC, progress DESC, n LIMIT most);
END $$;

-- The first of these jobs, through the one that uses up the room. `octet_length` reads no text.
CREATE FUNCTION within_bytes(best bigint[], room numeric) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    FOR place IN 1..cardinality(best) LOOP
        IF room <= 0 THEN
            RETURN best[:place - 1];
        END IF;
        room := room - coalesce((SELECT octet_length(body) FROM inputs WHERE job = best[place]), 0)
                     - (SELECT coalesce(sum(octet_length(entry)), 0) FROM journal WHERE job = best[place]);
    END LOOP;
    RETURN best;
END $$;

-- In place of `claim_jobs`, which stays for the hosts of the release before. It too returns only numbers.
CREATE FUNCTION take_jobs(claimer text, runnable text[], now_at bigint, wants jsonb, most bigint, of_guest text,
                          fleet_format integer, OUT taken bigint[], OUT taken_from text[], OUT backlog text[],
                          OUT passed_over text[], OUT next_wake bigint, OUT priorities integer[]) LANGUAGE plpgsql AS $$
DECLARE
    want record;
    best bigint[];
BEGIN
    PERFORM wake_jobs(now_at);
    taken := '{}';
    taken_from := '{}';
    FOR want IN SELECT * FROM jsonb_to_recordset(wants) AS (queue text, jobs bigint, bytes numeric, untried_first boolean,
                                                                   least_priority integer) LOOP
        want.jobs := least(want.jobs, most - cardinality(taken));
        best := CASE WHEN of_guest IS NULL THEN best_ready(want.queue, runnable, want.jobs, want.untried_first)
                     ELSE best_invited(of_guest, want.queue, runnable, want.jobs, want.untried_first) END;
        IF want.least_priority > -2147483648 THEN
            best := ARRAY(SELECT job FROM unnest(best) WITH ORDINALITY AS listed (job, place)
                          WHERE (SELECT priority FROM jobs WHERE n = job) >= want.least_priority ORDER BY place);
        END IF;
        best := within_bytes(best, want.bytes);
        UPDATE jobs SET state = 'running', reason = NULL, queue = NULL, wake_at = NULL, host = claimer,
            version = version + 1, claim = version + 1, format = greatest(format, fleet_format)
        WHERE n = ANY (best);
        taken := taken || best;
        taken_from := taken_from || array_fill(want.queue, ARRAY[cardinality(best)]);
    END LOOP;
    PERFORM recount(array_fill('queued'::text, ARRAY[cardinality(taken)]), array_fill('running'::text, ARRAY[cardinality(taken)]));
    WITH kinds AS (
        SELECT queue, definition, priority FROM ready_kinds WHERE of_guest IS NULL
        UNION ALL SELECT queue, definition, priority FROM invited_kinds WHERE of_guest IS NOT NULL AND guest = of_guest)
    SELECT coalesce(array_agg(queue ORDER BY queue), '{}'), coalesce(array_agg(top ORDER BY queue), '{}'),
           ARRAY(SELECT DISTINCT definition FROM kinds WHERE definition <> ALL (runnable) ORDER BY 1)
    INTO backlog, priorities, passed_over
    FROM (SELECT queue, max(priority) AS top FROM kinds WHERE runnable IS NULL OR definition = ANY (runnable) GROUP BY 1) AS queues;
    next_wake := (SELECT min(wake_at) FROM jobs);
END $$;
