-- +goose Up
-- A row is a sign-in link under the hash of its code and, once used, a browser under the hash of its token.
-- It holds until lapses_at, and while the key or the settings whose hash is basis do.
-- ends_at is the latest that the browser's credential may last, or 0 while nothing bounds that.
CREATE TABLE sign_ins (
    hash      BLOB NOT NULL PRIMARY KEY,
    used      INTEGER NOT NULL,
    tenant    TEXT NOT NULL,
    role      TEXT NOT NULL,
    name      TEXT NOT NULL,
    caller    TEXT NOT NULL,
    basis     BLOB NOT NULL,
    lapses_at INTEGER NOT NULL,
    ends_at   INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX sign_ins_by_caller ON sign_ins (tenant, caller, used);
CREATE INDEX sign_ins_by_age ON sign_ins (tenant, lapses_at);
