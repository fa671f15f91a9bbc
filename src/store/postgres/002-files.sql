CREATE TABLE files (
    id      text COLLATE "C" PRIMARY KEY,
    name    text NOT NULL,
    type    text NOT NULL,
    size    bigint NOT NULL,
    whole   boolean NOT NULL DEFAULT false,
    came_at bigint NOT NULL,          -- the last time
    untaken bigint NOT NULL DEFAULT 1 -- the times that it came, less the jobs that have since taken it up
);

CREATE TABLE file_chunks (
    file  text COLLATE "C",
    seq   bigint,
    bytes bytea NOT NULL,
    PRIMARY KEY (file, seq)
);
-- Most files are compressed already.
ALTER TABLE file_chunks ALTER bytes SET STORAGE EXTERNAL;

-- Kept by triggers, so also for the writes of older hosts.
CREATE TABLE file_holds (
    job  bigint,
    file text COLLATE "C",
    PRIMARY KEY (job, file)
);
CREATE INDEX file_holds_file ON file_holds (file);

CREATE FUNCTION hold_files(of_job bigint, body text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held text[];
BEGIN
    WITH added AS (
        INSERT INTO file_holds SELECT of_job, id[1] FROM regexp_matches(body, '"[$]file":"([0-9a-f]{32})"', 'g') AS id
        ON CONFLICT DO NOTHING RETURNING file)
    SELECT array_agg(file) INTO held FROM added;
    IF EXISTS (SELECT FROM files WHERE id = ANY (held)) THEN
        -- It waits for no lock. A count that stays too high only keeps a file for its day.
        UPDATE files SET untaken = untaken - 1 WHERE id = ANY (ARRAY(
            SELECT id FROM files WHERE id = ANY (held) AND whole AND untaken > 0 FOR UPDATE SKIP LOCKED));
        -- A host of the first format would send the value without its bytes.
        UPDATE jobs SET format = 2 WHERE n = of_job AND format < 2;
    END IF;
END $$;

CREATE FUNCTION note_holds() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE TG_TABLE_NAME
        WHEN 'inputs' THEN PERFORM hold_files(NEW.job, NEW.body);
        ELSE PERFORM hold_files(NEW.job, NEW.entry);
    END CASE;
    RETURN NULL;
END $$;

CREATE TRIGGER input_holds AFTER INSERT ON inputs
    FOR EACH ROW WHEN (strpos(NEW.body, '"$file":') > 0) EXECUTE FUNCTION note_holds();
CREATE TRIGGER entry_holds AFTER INSERT ON journal
    FOR EACH ROW WHEN (strpos(NEW.entry, '"$file":') > 0) EXECUTE FUNCTION note_holds();
