-- +goose Up
-- What the tenant has used in the latest day and month in which it used anything. day and month are their starts.
ALTER TABLE tenants ADD COLUMN day BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN day_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN day_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN month BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN month_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN month_cost BIGINT NOT NULL DEFAULT 0;
UPDATE tenants SET
    day = extract(epoch FROM date_trunc('day', now() AT TIME ZONE 'UTC'))::BIGINT * 1000000,
    month = extract(epoch FROM date_trunc('month', now() AT TIME ZONE 'UTC'))::BIGINT * 1000000;
UPDATE tenants SET
    (day_tokens, day_cost) = (SELECT coalesce(sum(u.input_tokens + u.output_tokens), 0), coalesce(sum(u.cost_micros), 0)
        FROM usage AS u WHERE u.tenant = tenants.name AND u.at >= tenants.day),
    (month_tokens, month_cost) = (SELECT coalesce(sum(u.input_tokens + u.output_tokens), 0), coalesce(sum(u.cost_micros), 0)
        FROM usage AS u WHERE u.tenant = tenants.name AND u.at >= tenants.month);

-- What a change means to the tenant's webhooks, if anything.
ALTER TABLE changes ADD COLUMN notices BYTEA;

-- Each webhook's cursor. delivered and newest are positions of changes, and owner is the replica that delivers.
CREATE TABLE webhooks (
    tenant    TEXT NOT NULL,
    name      TEXT NOT NULL,
    owner     TEXT NOT NULL,
    delivered BIGINT NOT NULL,
    newest    BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);
