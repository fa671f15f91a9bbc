-- Whoever inserts jobs adds them to `counts`. With a trigger on a STRICT table, SQLite first copies every
-- page that an insert changes, and in a batch it copies them to a file.
DROP TRIGGER count_added;
