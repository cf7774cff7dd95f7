package config

import "time"

// Limits bound what one request, turn or command takes. All are positive.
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
	// OutageWait is how long work waits for a policy or dispatch that does not answer.
	OutageWait Duration `toml:"outage_wait"`
	// RunningTurns bounds the turns of one replica, over all tenants.
	RunningTurns int `toml:"running_turns"`
	// SessionIdle is how long a session with nothing to do stays in memory.
	SessionIdle Duration `toml:"session_idle"`
}

func (l *Limits) resolve(s section) {
	atLeast(s, "input_bytes", &l.InputBytes, 1, 1<<20)
	atLeast(s, "tool_output_bytes", &l.ToolOutputBytes, 256, 32<<10)
	atLeast(s, "queue_length", &l.QueueLength, 1, 64)
	atLeast(s, "steps_per_turn", &l.StepsPerTurn, 1, 2000)
	atLeast(s, "repeated_failures", &l.RepeatedFailures, 1, 8)
	s.duration("command_timeout", &l.CommandTimeout, 10*time.Minute)
	s.duration("max_command_timeout", &l.MaxCommandTimeout, max(2*time.Hour, l.CommandTimeout.Duration))
	if !s.has("command_timeout") {
		l.CommandTimeout.Duration = min(l.CommandTimeout.Duration, l.MaxCommandTimeout.Duration)
	} else if l.CommandTimeout.Duration > l.MaxCommandTimeout.Duration {
		s.in("command_timeout").fail("must not exceed max_command_timeout, which is %v", l.MaxCommandTimeout)
	}
	atLeast(s, "processes", &l.Processes, 8, 4096)
	atLeast(s, "memory_bytes", &l.MemoryBytes, 16<<20, 8<<30)
	atLeast(s, "jobs", &l.Jobs, 1, 16)
	atLeast(s, "parallel_calls", &l.ParallelCalls, 1, 8)
	s.duration("outage_wait", &l.OutageWait, 30*time.Second)
	atLeast(s, "running_turns", &l.RunningTurns, 1, 4096)
	s.duration("session_idle", &l.SessionIdle, 30*time.Second)
}
