CREATE TABLE files (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    type    TEXT NOT NULL,
    size    INTEGER NOT NULL,
    whole   INTEGER NOT NULL DEFAULT 0,
    came_at INTEGER NOT NULL,           -- the last time
    untaken INTEGER NOT NULL DEFAULT 1  -- the times that it came, less the jobs that have since taken it up
) STRICT, WITHOUT ROWID;

CREATE TABLE file_chunks (
    file  TEXT NOT NULL,
    seq   INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (file, seq)
) STRICT;

-- Kept by triggers. `call_id` is empty for the job's own hold, and else names a keyed result.
CREATE TABLE file_holds (
    job     INTEGER NOT NULL,
    call_id TEXT NOT NULL,
    file    TEXT NOT NULL,
    PRIMARY KEY (job, call_id, file)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_holds_file ON file_holds (file);

-- A procedure: to insert into it is to hold each file that `body` mentions.
CREATE VIEW hold_files (job, call_id, body) AS SELECT 0, '', '' WHERE false;
CREATE TRIGGER hold_files_mentioned INSTEAD OF INSERT ON hold_files WHEN json_valid(new.body) BEGIN
    INSERT INTO file_holds SELECT new.job, new.call_id, atom FROM json_tree(new.body)
    WHERE key = '$file' AND type = 'text' AND length(atom) = 32 ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER input_holds AFTER INSERT ON inputs WHEN instr(new.body, '"$file":') BEGIN
    INSERT INTO hold_files VALUES (new.job, '', new.body);
END;
-- `write` does the same for the journal, where a trigger would double the cost of every record.
CREATE TRIGGER result_holds AFTER UPDATE OF result ON effect_keys WHEN instr(new.result, '"$file":') BEGIN
    INSERT INTO hold_files VALUES (new.job, new.call_id, new.result);
END;
CREATE TRIGGER copied_result_holds AFTER INSERT ON effect_keys WHEN instr(new.result, '"$file":') BEGIN
    INSERT INTO hold_files VALUES (new.job, new.call_id, new.result);
END;
CREATE TRIGGER file_taken AFTER INSERT ON file_holds WHEN new.call_id = '' BEGIN
    UPDATE files SET untaken = untaken - 1 WHERE id = new.file AND whole AND untaken > 0;
END;

CREATE TRIGGER job_lets_go AFTER DELETE ON inputs BEGIN
    DELETE FROM file_holds WHERE job = old.job AND call_id = '';
END;
CREATE TRIGGER result_lets_go AFTER DELETE ON effect_keys BEGIN
    DELETE FROM file_holds WHERE job = old.job AND call_id = old.call_id;
END;
