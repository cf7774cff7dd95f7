-- +goose Up
-- title is in lower case, to be searched. private_to is the creator of a private
-- session, and used_at the last time that a client or its own work changed it.
ALTER TABLE sessions ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN created_by TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN creator TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN private_to TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN created_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN used_at INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET created_at = since, used_at = since;
INSERT INTO unindexed SELECT id, tenant FROM sessions WHERE id NOT IN (SELECT id FROM unindexed);

-- A list that has to pass over many sessions reads only this.
DROP INDEX sessions_recent;
CREATE INDEX sessions_recent ON sessions (tenant, since, number, private_to, created_at, title);
CREATE INDEX sessions_by_creator ON sessions (tenant, created_by, since, number);

-- was is the session's since before the change.
ALTER TABLE changes ADD COLUMN session TEXT NOT NULL DEFAULT '';
ALTER TABLE changes ADD COLUMN was INTEGER NOT NULL DEFAULT 0;

ALTER TABLE tombstones ADD COLUMN private_to TEXT NOT NULL DEFAULT '';
ALTER TABLE tombstones ADD COLUMN deleted_by TEXT NOT NULL DEFAULT '';

-- Who may see each created workspace, and when it was last used. shared says that
-- someone other than its creator has used it.
CREATE TABLE workspaces (
    tenant     TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    creator    TEXT    NOT NULL DEFAULT '',
    private_to TEXT    NOT NULL DEFAULT '',
    shared     INTEGER NOT NULL DEFAULT 0,
    used_at    INTEGER NOT NULL,
    PRIMARY KEY (tenant, id)
) WITHOUT ROWID;

-- A row for each deletion whose last traces may still be in the files.
CREATE TABLE erasures (number INTEGER PRIMARY KEY AUTOINCREMENT);
