-- +goose Up
-- quotes says that a record may have a command, path or host as its session worded it.
ALTER TABLE audit ADD COLUMN quotes INTEGER NOT NULL DEFAULT 1;
CREATE INDEX audit_quoting ON audit (tenant, session) WHERE quotes = 1;
ALTER TABLE remains ADD COLUMN session TEXT NOT NULL DEFAULT '';

-- The changes that the first version stored, which have their sessions' labels.
CREATE INDEX changes_labelled ON changes (tenant, position) WHERE session = '';
