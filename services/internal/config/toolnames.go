package config

import (
	"slices"
	"strings"
)

// BuiltinTools names the tools of dispatch and session. A test holds it to those that they define.
func BuiltinTools() []string {
	return []string{
		"apply_patch", "ask_user", "complete_step", "create_goal", "crew", "delete_file", "edit_file", "enter_plan_mode", "exit_plan_mode",
		"find_files", "grep", "job", "list_dir", "read_file", "read_git", "request_permissions", "run_command", "select_operating_mode",
		"update_goal", "update_plan", "use_capability", "use_skill", "web_fetch", "write_file",
	}
}

// UnknownTools returns the tool rules that match no built-in tool and none of the others,
// which are MCP servers and clients' tools. A server's own tools are known only once it runs.
func UnknownTools(rules, others []string) (unknown []string) {
	for _, rule := range rules {
		name := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(rule), ".*")) + "."
		related := func(other string) bool {
			other = strings.ToLower(other) + "."
			return strings.HasPrefix(name, other) || strings.HasPrefix(other, name)
		}
		if !slices.Contains(BuiltinTools(), strings.TrimSuffix(name, ".")) && !slices.ContainsFunc(others, related) {
			unknown = append(unknown, rule)
		}
	}
	return unknown
}

// checkProhibitedTools warns, and does not refuse, because a session's client may bring a tool of any name.
func checkProhibitedTools(s section, rules, servers []string) {
	for _, rule := range UnknownTools(rules, servers) {
		s.in("prohibit", "tools").warn("%q names no built-in tool and no MCP server, so it stops only a client's tool of that name; the tools are %s",
			rule, strings.Join(BuiltinTools(), ", "))
	}
}

// checkSharedTools takes a rule of the top level to be meant for any tenant's server.
func (c *Config) checkSharedTools(s section) {
	var servers []string
	for _, t := range c.tenants {
		servers = append(servers, Names(t.MCP)...)
	}
	checkProhibitedTools(s, c.Local().Prohibit.Tools, servers)
}
