-- A client's `key` and `thread` are stored under its name.
ALTER TABLE jobs ADD COLUMN client text COLLATE "C";
CREATE INDEX jobs_client ON jobs (client, n) WHERE client IS NOT NULL;
-- For a child, a JSON list with the id, task, thread, batch and creation of each ancestor.
ALTER TABLE jobs ADD COLUMN sponsors text;
ALTER TABLE files ADD COLUMN client text COLLATE "C";

-- Money is in ten-thousand-millionths.
ALTER TABLE batches ADD COLUMN max_cost bigint;

CREATE TABLE accounts (
    period  bigint,
    name    text COLLATE "C",
    used    bigint NOT NULL,            -- with the worst case of each request that is not settled
    ends_at bigint NOT NULL,
    PRIMARY KEY (period, name)
) WITH (fillfactor = 50);

CREATE TABLE holds (
    hold   text COLLATE "C",
    period bigint,
    name   text COLLATE "C",
    amount bigint NOT NULL,
    until  bigint NOT NULL,
    PRIMARY KEY (hold, period, name)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Bookings come as two flat lists, with a row for each account. `write` is the place in its group.
CREATE TYPE draw AS (write integer, job text, version bigint, hold text, amount bigint, until bigint,
                     period bigint, name text, ends_at bigint, most bigint);
-- A row with a `name` is one of a settlement's further accounts, and the one without is for its hold.
CREATE TYPE settlement AS (write integer, hold text, cost bigint, period bigint, name text, ends_at bigint);

-- By name and in order, and before any other lock. Names share 64 locks, since a server has room for only so many.
CREATE FUNCTION lock_accounts(draws draw[], settlements settlement[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bucket integer;
BEGIN
    FOR bucket IN SELECT DISTINCT hashtext(name) & 63 FROM (
        SELECT name FROM unnest(draws)
        UNION ALL SELECT name FROM unnest(settlements) WHERE name IS NOT NULL
        UNION ALL SELECT name FROM holds WHERE hold = ANY (ARRAY(SELECT hold FROM unnest(settlements)))) AS named ORDER BY 1
    LOOP
        PERFORM pg_advisory_xact_lock('accounts'::regclass::oid::integer, bucket);
    END LOOP;
END $$;

-- The writes whose draws do not fit. One that is refused still counts against those after it, whose callers look
-- again. A stale write is left to its fence, since its own draw may be what has filled the account.
CREATE FUNCTION short_draws(draws draw[]) RETURNS integer[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT write FROM (
            SELECT write, amount, sum(amount) OVER (PARTITION BY period, name ORDER BY write) AS so_far,
                   most - coalesce((SELECT used FROM accounts a WHERE a.period = d.period AND a.name = d.name), 0) AS free
            FROM unnest(draws) AS d
            WHERE job IS NULL OR version = (SELECT j.version FROM jobs j WHERE j.id = d.job)) AS asked
        WHERE amount > 0 AND so_far > free);
END $$;

CREATE FUNCTION apply_bookings(draws draw[], settlements settlement[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH released AS (
        DELETE FROM holds WHERE hold = ANY (ARRAY(SELECT hold FROM unnest(settlements))) RETURNING *
    ), changes (period, name, amount, ends_at) AS (
        SELECT r.period, r.name, s.cost - r.amount, r.period
        FROM released r JOIN unnest(settlements) AS s ON s.hold = r.hold AND s.name IS NULL
        UNION ALL
        SELECT period, name, cost, ends_at FROM unnest(settlements) AS s
        WHERE name IS NOT NULL AND NOT EXISTS (SELECT FROM released r WHERE r.hold = s.hold AND r.name = s.name)
        UNION ALL
        SELECT period, name, amount, ends_at FROM unnest(draws))
    INSERT INTO accounts SELECT period, name, least(sum(amount), 1e18), max(ends_at) FROM changes GROUP BY 1, 2
    ON CONFLICT (period, name) DO UPDATE SET used = least(accounts.used + excluded.used, 1e18);
    -- One of the same name was never settled, and so stands at its worst case.
    INSERT INTO holds SELECT hold, period, name, amount, until FROM unnest(draws)
    ON CONFLICT (hold, period, name) DO UPDATE SET amount = excluded.amount, until = excluded.until;
END $$;

-- For a request that belongs to no job. Returns false, having written nothing, if its draw does not fit.
CREATE FUNCTION book(new_draws jsonb, new_settlements jsonb, raised jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    draws draw[] := ARRAY(SELECT jsonb_populate_recordset(NULL::draw, new_draws));
    settlements settlement[] := ARRAY(SELECT jsonb_populate_recordset(NULL::settlement, new_settlements));
BEGIN
    PERFORM lock_accounts(draws, settlements);
    IF short_draws(draws) <> '{}' THEN
        RETURN false;
    END IF;
    PERFORM apply_bookings(draws, settlements);
    PERFORM lock_ties() WHERE raised <> '[]';
    PERFORM raise_alerts(raised);
    RETURN true;
END $$;

-- `write_linked` for the writes whose draws fit, and then the bookings of those that it has committed.
CREATE FUNCTION write_booked(writes jsonb, new_draws jsonb, new_settlements jsonb)
RETURNS TABLE (outcome text, owner_call text, owner_digest text, owner_result text) LANGUAGE plpgsql AS $$
DECLARE
    draws draw[] := ARRAY(SELECT jsonb_populate_recordset(NULL::draw, new_draws));
    settlements settlement[] := ARRAY(SELECT jsonb_populate_recordset(NULL::settlement, new_settlements));
    short integer[];
    committed integer[] := '{}';
    place integer := 0;
BEGIN
    PERFORM lock_accounts(draws, settlements);
    short := short_draws(draws);
    IF short <> '{}' THEN
        -- No job has this version, so their fences refuse them.
        writes := (SELECT jsonb_agg(CASE WHEN n = ANY (short) THEN it || '{"version": -1}' ELSE it END ORDER BY n)
                   FROM jsonb_array_elements(writes) WITH ORDINALITY AS listed (it, n));
    END IF;
    FOR outcome, owner_call, owner_digest, owner_result IN SELECT * FROM write_linked(writes) LOOP
        place := place + 1;
        IF place = ANY (short) THEN
            outcome := 'short';
        ELSIF outcome = 'committed' THEN
            committed := committed || place;
        END IF;
        RETURN NEXT;
    END LOOP;
    PERFORM apply_bookings(ARRAY(SELECT d FROM unnest(draws) AS d WHERE write = ANY (committed)),
                           ARRAY(SELECT s FROM unnest(settlements) AS s WHERE write = ANY (committed)));
END $$;

-- A portion at a time. Returns whether more is left.
CREATE FUNCTION sweep_accounts(before bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    portion CONSTANT integer := 500;
    removed bigint;
BEGIN
    DELETE FROM holds WHERE ctid = ANY (ARRAY(SELECT ctid FROM holds WHERE until < before FOR UPDATE SKIP LOCKED));
    DELETE FROM accounts WHERE (period, name) IN (
        SELECT period, name FROM accounts WHERE period < before AND ends_at < before LIMIT portion FOR UPDATE SKIP LOCKED);
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed = portion;
END $$;
