-- +goose Up
-- The content of images, PDFs and attached texts. Tenants share none.
CREATE TABLE parts (
    tenant     TEXT NOT NULL,
    hash       TEXT NOT NULL,
    media_type TEXT NOT NULL,
    data       BYTEA NOT NULL,
    PRIMARY KEY (tenant, hash)
);
-- Most are compressed already.
ALTER TABLE parts ALTER COLUMN data SET STORAGE EXTERNAL;

-- The sessions that need each part. seq is that of the first event to name it.
CREATE TABLE part_uses (
    number BIGINT NOT NULL,
    hash   TEXT NOT NULL,
    tenant TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    PRIMARY KEY (number, hash)
);
CREATE INDEX part_uses_by_part ON part_uses (tenant, hash);
