-- +goose Up
-- The size of the tenant's parts, each counted for every session that uses it.
ALTER TABLE tenants ADD COLUMN part_bytes INTEGER NOT NULL DEFAULT 0;
UPDATE tenants SET part_bytes = (SELECT coalesce(sum(length(data)), 0) FROM part_uses JOIN parts USING (tenant, hash) WHERE tenant = tenants.name);
