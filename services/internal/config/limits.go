package config

import "time"

// Limits bound what one request, turn or command takes. All but the reserves are positive.
type Limits struct {
	// InputBytes bounds one prompt.
	InputBytes int `toml:"input_bytes"`
	// ToolOutputBytes bounds what the model is shown of one result.
	ToolOutputBytes int `toml:"tool_output_bytes"`
	// QueueLength bounds the inputs that wait in one session.
	QueueLength  int `toml:"queue_length"`
	StepsPerTurn int `toml:"steps_per_turn"`
	// RepeatedFailures is how often in a row one call may fail before the turn is ended.
	RepeatedFailures int `toml:"repeated_failures"`
	// CommandTimeout applies when a call asks for none; MaxCommandTimeout bounds what it may ask.
	CommandTimeout    Duration `toml:"command_timeout"`
	MaxCommandTimeout Duration `toml:"max_command_timeout"`
	// Processes and MemoryBytes bound one command.
	Processes   int   `toml:"processes"`
	MemoryBytes int64 `toml:"memory_bytes"`
	// Jobs bounds the background commands of one session.
	Jobs int `toml:"jobs"`
	// ParallelCalls bounds the calls of one reply that run at the same time.
	ParallelCalls int `toml:"parallel_calls"`

	// The rest bound a replica, so only the top level sets them.

	// OutageWait is how long work waits for a policy or dispatch that does not answer.
	OutageWait Duration `toml:"outage_wait"`
	// RunningTurns bounds the turns of one replica, over all tenants.
	RunningTurns int `toml:"running_turns"`
	// SessionIdle is how long a session with nothing to do stays in memory.
	SessionIdle Duration `toml:"session_idle"`
	// DiskReserveBytes and MemoryReserveBytes are what commands must leave free. 0 is nothing.
	DiskReserveBytes   int64 `toml:"disk_reserve_bytes"`
	MemoryReserveBytes int64 `toml:"memory_reserve_bytes"`
	// Cgroups lets dispatch make cgroups for tenants beneath its own.
	Cgroups bool `toml:"cgroups"`
}

var defaultLimits = Limits{
	InputBytes: 1 << 20, ToolOutputBytes: 32 << 10, QueueLength: 64, StepsPerTurn: 2000, RepeatedFailures: 8,
	CommandTimeout: Duration{10 * time.Minute}, MaxCommandTimeout: Duration{2 * time.Hour},
	Processes: 4096, MemoryBytes: 8 << 30, Jobs: 16, ParallelCalls: 8,
	OutageWait: Duration{30 * time.Second}, RunningTurns: 4096, SessionIdle: Duration{30 * time.Second},
	DiskReserveBytes: 1 << 30, MemoryReserveBytes: 256 << 20, Cgroups: true,
}

func (l *Limits) resolve(s section, shared Limits) {
	atLeast(s, "input_bytes", &l.InputBytes, 1, shared.InputBytes)
	atLeast(s, "tool_output_bytes", &l.ToolOutputBytes, 256, shared.ToolOutputBytes)
	atLeast(s, "queue_length", &l.QueueLength, 1, shared.QueueLength)
	atLeast(s, "steps_per_turn", &l.StepsPerTurn, 1, shared.StepsPerTurn)
	atLeast(s, "repeated_failures", &l.RepeatedFailures, 1, shared.RepeatedFailures)
	s.duration("command_timeout", &l.CommandTimeout, shared.CommandTimeout.Duration)
	s.duration("max_command_timeout", &l.MaxCommandTimeout, max(shared.MaxCommandTimeout.Duration, l.CommandTimeout.Duration))
	if !s.has("command_timeout") {
		l.CommandTimeout.Duration = min(l.CommandTimeout.Duration, l.MaxCommandTimeout.Duration)
	} else if l.CommandTimeout.Duration > l.MaxCommandTimeout.Duration {
		s.in("command_timeout").fail("must not exceed max_command_timeout, which is %v", l.MaxCommandTimeout)
	}
	atLeast(s, "processes", &l.Processes, 8, shared.Processes)
	atLeast(s, "memory_bytes", &l.MemoryBytes, 16<<20, shared.MemoryBytes)
	atLeast(s, "jobs", &l.Jobs, 1, shared.Jobs)
	atLeast(s, "parallel_calls", &l.ParallelCalls, 1, shared.ParallelCalls)
	s.duration("outage_wait", &l.OutageWait, shared.OutageWait.Duration)
	atLeast(s, "running_turns", &l.RunningTurns, 1, shared.RunningTurns)
	s.duration("session_idle", &l.SessionIdle, shared.SessionIdle.Duration)
	bytesOrNone(s, "disk_reserve_bytes", &l.DiskReserveBytes, 1<<20, shared.DiskReserveBytes)
	bytesOrNone(s, "memory_reserve_bytes", &l.MemoryReserveBytes, 1<<20, shared.MemoryReserveBytes)
	inherit(s, "cgroups", &l.Cgroups, shared.Cgroups)
}

// refuseReplicaLimits checks a tenant's table, in which these keys would have no effect.
func refuseReplicaLimits(s section) {
	for _, key := range []string{"outage_wait", "session_idle", "disk_reserve_bytes", "memory_reserve_bytes", "cgroups"} {
		if s.has(key) {
			s.in(key).fail("applies to the whole server; set it in the top-level [limits]")
		}
	}
	if s.has("running_turns") {
		s.in("running_turns").fail("applies to the whole server; to cap one tenant, set running_turns in its quotas")
	}
}
