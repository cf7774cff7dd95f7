-- +goose Up
-- The deleted sessions whose events and parts are still to be removed.
CREATE TABLE remains (
    number BIGINT PRIMARY KEY,
    tenant TEXT NOT NULL
);

-- A list of old sessions passes over the newer ones in the index alone.
DROP INDEX sessions_recent;
CREATE INDEX sessions_recent ON sessions (tenant, since, number, created_at);
