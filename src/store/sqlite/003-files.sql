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

-- Kept by triggers.
CREATE TABLE file_holds (
    job  INTEGER NOT NULL,
    file TEXT NOT NULL,
    PRIMARY KEY (job, file)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_holds_file ON file_holds (file);

-- A procedure: to insert into it is to hold each file that `body` mentions.
CREATE VIEW hold_files (job, body) AS SELECT 0, '' WHERE false;
CREATE TRIGGER hold_files_mentioned INSTEAD OF INSERT ON hold_files WHEN json_valid(new.body) BEGIN
    INSERT INTO file_holds SELECT new.job, atom FROM json_tree(new.body)
    WHERE key = '$file' AND type = 'text' AND length(atom) = 32 ON CONFLICT DO NOTHING;
END;

-- `write` does the same for the journal, where a trigger would double the cost of every record.
CREATE TRIGGER input_holds AFTER INSERT ON inputs WHEN instr(new.body, '"$file":') BEGIN
    INSERT INTO hold_files VALUES (new.job, new.body);
END;
CREATE TRIGGER file_taken AFTER INSERT ON file_holds BEGIN
    UPDATE files SET untaken = untaken - 1 WHERE id = new.file AND whole AND untaken > 0;
END;
