package engine

import (
	"fmt"
	"strings"

	"github.com/reins/reins/services/internal/config"
)

// maxNamedRules is how many rules one notice names.
const maxNamedRules = 10

// reportUnknownTools tells the user of the session's own prohibitions that can match nothing.
// They stay in force, since the client may yet bring a tool of that name.
func (s *session) reportUnknownTools() {
	rules := s.st.Controls().GetProhibitions().GetTools()
	if len(rules) == 0 {
		return
	}
	others := config.Names(s.e.Config.Current().For(s.tenant).MCP)
	for _, tool := range s.st.Settings.GetClientTools() {
		others = append(others, tool.Name)
	}
	if unknown := config.UnknownTools(rules, others); len(unknown) > 0 {
		s.notice(fmt.Sprintf("The prohibition of %.80q stops nothing, because no tool or MCP server has such a name. The built-in tools are %s.",
			unknown[:min(len(unknown), maxNamedRules)], strings.Join(config.BuiltinTools(), ", ")))
	}
}
