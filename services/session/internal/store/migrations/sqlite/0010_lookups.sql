-- +goose Up
-- Each spares one call a scan: an operator's list, a session's audit trail, and creating or revoking a key.
CREATE INDEX sessions_of_all ON sessions (since, number) WHERE number > 0;
CREATE INDEX audit_by_session ON audit (tenant, session, at, seq);
CREATE INDEX api_keys_by_id ON api_keys (tenant, id);
CREATE INDEX api_keys_by_name ON api_keys (tenant, name, created_at);
