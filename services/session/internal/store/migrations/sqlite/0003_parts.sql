-- +goose Up
-- The content of images, PDFs and attached texts. Tenants share none.
CREATE TABLE parts (
    tenant     TEXT NOT NULL,
    hash       TEXT NOT NULL,
    media_type TEXT NOT NULL,
    data       BLOB NOT NULL,
    PRIMARY KEY (tenant, hash)
);

-- The sessions that need each part. seq is that of the first event to name it.
CREATE TABLE part_uses (
    number INTEGER NOT NULL,
    hash   TEXT NOT NULL,
    tenant TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    PRIMARY KEY (number, hash)
) WITHOUT ROWID;
CREATE INDEX part_uses_by_part ON part_uses (tenant, hash);
