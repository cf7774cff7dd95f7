-- +goose Up
-- The deleted sessions whose events and parts are still to be removed.
CREATE TABLE remains (
    number INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL
);
