-- +goose Up
ALTER TABLE sessions ADD COLUMN outcome INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN goal_reason TEXT NOT NULL DEFAULT '';
-- Leaves out completed work, which is never far to seek.
CREATE INDEX sessions_by_outcome ON sessions (tenant, outcome, since) WHERE outcome > 1;

-- The sessions whose turns and outcome are still to be read from their logs.
CREATE TABLE unindexed (
    id     TEXT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO unindexed SELECT id, tenant FROM sessions;

-- position is that of the turn's last event, and first that of its first. data
-- leaves out what those two hold.
CREATE TABLE turns (
    position INTEGER PRIMARY KEY,
    first    INTEGER NOT NULL,
    data     BLOB NOT NULL
);

-- The id of each turn and of each of its inputs, and the seq of its last event.
CREATE TABLE turn_names (
    number INTEGER NOT NULL,
    name   TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    PRIMARY KEY (number, name)
) WITHOUT ROWID;

-- What dispatch must be told, until it has confirmed it.
CREATE TABLE orders (
    session TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    replica TEXT NOT NULL,
    review  INTEGER NOT NULL,
    request BLOB NOT NULL,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;
