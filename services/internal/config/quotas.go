package config

import "cmp"

// The weights of tenants are those of a cgroup.
const usualWeight, maxWeight = 100, 10_000

// Quotas cap what one tenant uses. Zero means no cap.
type Quotas struct {
	Sessions     int `toml:"sessions"`
	RunningTurns int `toml:"running_turns"`
	Workspaces   int `toml:"workspaces"`
	// RequestRate is API calls a second at each replica, with bursts of twice that.
	RequestRate float64 `toml:"request_rate"`
	// OpenCalls bounds the API calls in progress at each replica, streams included.
	OpenCalls int `toml:"open_calls"`
	// Tokens and Cost cap what the tenant uses in each Period; cost is in the unit of the backends' prices.
	Tokens int64   `toml:"tokens"`
	Cost   float64 `toml:"cost"`
	Period Period  `toml:"period"`
	// SessionTokens and SessionCost cap each session's total.
	SessionTokens int64   `toml:"session_tokens"`
	SessionCost   float64 `toml:"session_cost"`
	// CPUWeight is read through Weight.
	CPUWeight int `toml:"cpu_weight"`
	// MemoryBytes caps all of the tenant's commands together, at each replica of dispatch.
	MemoryBytes int64 `toml:"memory_bytes"`
	// DiskBytes caps its workspaces, their histories, and its sandboxes' own folders.
	DiskBytes int64 `toml:"disk_bytes"`
	// PartBytes caps the images, PDFs and attached texts that its sessions keep in the database.
	PartBytes int64 `toml:"part_bytes"`
}

// Weight is the tenant's part of busy processors, beside the weights of the others that want them.
func (q *Quotas) Weight() int { return cmp.Or(q.CPUWeight, usualWeight) }

func (q *Quotas) resolve(s section, shared Quotas) {
	atLeast(s, "sessions", &q.Sessions, 0, shared.Sessions)
	atLeast(s, "running_turns", &q.RunningTurns, 0, shared.RunningTurns)
	atLeast(s, "workspaces", &q.Workspaces, 0, shared.Workspaces)
	atLeast(s, "request_rate", &q.RequestRate, 0, shared.RequestRate)
	atLeast(s, "open_calls", &q.OpenCalls, 0, shared.OpenCalls)
	atLeast(s, "tokens", &q.Tokens, 0, shared.Tokens)
	atLeast(s, "cost", &q.Cost, 0, shared.Cost)
	q.Period.resolve(s, shared.Period)
	atLeast(s, "session_tokens", &q.SessionTokens, 0, shared.SessionTokens)
	atLeast(s, "session_cost", &q.SessionCost, 0, shared.SessionCost)
	if atLeast(s, "cpu_weight", &q.CPUWeight, 1, shared.CPUWeight); s.has("cpu_weight") && q.CPUWeight > maxWeight {
		s.in("cpu_weight").fail("is %d, and must be at most %d; the default is %d", q.CPUWeight, maxWeight, usualWeight)
	}
	bytesOrNone(s, "memory_bytes", &q.MemoryBytes, 16<<20, shared.MemoryBytes)
	bytesOrNone(s, "disk_bytes", &q.DiskBytes, 1<<20, shared.DiskBytes)
	bytesOrNone(s, "part_bytes", &q.PartBytes, 1<<20, shared.PartBytes)
}

// bytesOrNone is atLeast for a size that may also be 0. One below least was probably meant in another unit.
func bytesOrNone(s section, key string, value *int64, least, fallback int64) {
	if inherit(s, key, value, fallback); s.has(key) && *value != 0 && *value < least {
		s.in(key).fail("is %d bytes, and must be at least %d, or 0 for none", *value, least)
	}
}

// forTenants adds the caps that a tenant has by default and the local user has not.
func (q Quotas) forTenants(s section) Quotas {
	if !s.has("sessions") {
		q.Sessions = 100_000
	}
	if !s.has("running_turns") {
		q.RunningTurns = 256
	}
	if !s.has("workspaces") {
		q.Workspaces = 10_000
	}
	if !s.has("request_rate") {
		q.RequestRate = 1000
	}
	if !s.has("open_calls") {
		q.OpenCalls = 2000
	}
	if !s.has("part_bytes") {
		q.PartBytes = 20_000_000_000
	}
	return q
}

// checkCostQuotas refuses a cap that some of the tenant's requests would never count towards.
func (t *Tenant) checkCostQuotas(s section) {
	if t.Quotas.Cost == 0 && t.Quotas.SessionCost == 0 {
		return
	}
	for _, name := range Names(t.Backends) {
		if !t.Backends[name].priced {
			s.in("quotas").fail("a cost quota can't bind on backend %s; give that backend prices = { input = N, output = N }, with 0 if it is free, or cap tokens instead", name)
		}
	}
}
