ALTER TABLE batches ADD COLUMN about TEXT;
ALTER TABLE batches ADD COLUMN is_sample INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN max_dead INTEGER;

-- A large batch on its way in. It is accepted once it has `batch` and `common`, and is done when its rows are gone.
CREATE TABLE intakes (
    n      INTEGER PRIMARY KEY AUTOINCREMENT,
    batch  INTEGER,
    common TEXT
) STRICT;

CREATE TABLE staged_rows (
    n      INTEGER PRIMARY KEY,
    intake INTEGER NOT NULL,
    jobs   TEXT NOT NULL
) STRICT;
CREATE INDEX staged_rows_intake ON staged_rows (intake);
