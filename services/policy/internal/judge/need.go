package judge

import (
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/policy/internal/lattice"
)

type verb uint8

const (
	malformed verb = iota
	read
	write
	run
	connect
	connectPort
	callExternal
	complete
)

// A need is an action in the terms of the lattice.
type need struct {
	action *reinsv1.Action
	verb   verb
	target string // normalised
	// abilities is what it takes besides its target.
	abilities lattice.Abilities
	// listed is set for a host that the operator listed for the MCP server that connects.
	listed bool
	line   *shell.Line // parsed only if some rule is about programs
}

func needOf(action *reinsv1.Action, workspace string) *need {
	n := &need{action: action}
	switch target := action.GetTarget().(type) {
	case *reinsv1.Action_ReadPath:
		n.verb, n.target = read, pathname.Absolute(workspace, target.ReadPath)
	case *reinsv1.Action_WritePath:
		n.verb, n.target = write, pathname.Absolute(workspace, target.WritePath)
	case *reinsv1.Action_Command:
		n.verb, n.target, n.abilities = run, target.Command, canRun
	case *reinsv1.Action_Host:
		n.target = target.Host
		if host, ok := config.NormalHost(target.Host); ok {
			n.verb, n.target = connect, host
		}
	case *reinsv1.Action_HostPort:
		n.verb, n.target, n.abilities = connectPort, fmt.Sprint(target.HostPort), canRun|canConnectProcess
	case *reinsv1.Action_McpTool:
		n.verb, n.target = callExternal, mcpPrefix+target.McpTool
	case *reinsv1.Action_ClientTool:
		n.verb, n.target = callExternal, clientPrefix+target.ClientTool
	case *reinsv1.Action_Completion:
		n.verb, n.target, n.abilities = complete, target.Completion, canDeclareDone
	}
	if strings.IndexByte(n.target, 0) >= 0 {
		n.verb = malformed
	}
	return n
}

func (n *need) parsed() shell.Line {
	if n.line == nil {
		n.line = new(shell.Parse(n.target))
	}
	return *n.line
}

// toolName is an external tool's name as its user knows it.
func (n *need) toolName() string {
	_, name, _ := strings.Cut(n.target, ".")
	return name
}

// within reports whether caps allow it.
func (n *need) within(caps *lattice.Caps) bool {
	if n.listed {
		return !caps.DeniedHosts.Has(n.target)
	}
	if !caps.Abilities.Has(n.abilities) {
		return false
	}
	switch n.verb {
	case read:
		return caps.Read.Has(n.target)
	case write:
		return caps.Write.Has(n.target)
	case run:
		return caps.Programs.IsAll() || n.parsed().Opaque == "" && n.unlisted(caps.Programs) == ""
	case connect:
		return caps.Reaches(n.target)
	case connectPort:
		return caps.ReachesPort(n.target)
	case callExternal:
		return caps.Tools.Has(n.target)
	}
	return n.verb == complete
}

// addTo widens caps by it. Whoever may write a path may read it.
func (n *need) addTo(caps lattice.Caps) lattice.Caps {
	switch n.verb {
	case write:
		caps.Write = caps.Write.Join(lattice.NewPaths(n.target))
		fallthrough
	case read:
		caps.Read = caps.Read.Join(lattice.NewPaths(n.target))
	case connect:
		caps.Hosts = caps.Hosts.Join(lattice.NewHosts(n.target))
	case callExternal:
		caps.Tools = caps.Tools.Join(lattice.NewTools(n.target))
	}
	return caps
}

// unlisted returns the first of the command's programs that is not allowed.
func (n *need) unlisted(allowed lattice.Programs) string {
	isWord := func(text string) bool { return text != "" && !strings.ContainsAny(text, " \t\n") }
	for _, p := range n.parsed().Programs {
		words := []string{withoutSystemDir(p.Dir + p.Name)}
		for _, arg := range p.Args {
			if arg.Kind != shell.Literal || !isWord(arg.Text) {
				break
			}
			words = append(words, arg.Text)
		}
		if !p.Inert && (!isWord(words[0]) || !allowed.Has(strings.Join(words, " "))) {
			return fmt.Sprintf("%.80q", strings.Join(words[:min(2, len(words))], " "))
		}
	}
	return ""
}

// withoutSystemDir makes /usr/bin/git count as git, but not ./git.
func withoutSystemDir(program string) string {
	for _, dir := range [...]string{"/usr/bin/", "/bin/", "/usr/local/bin/"} {
		if name, ok := strings.CutPrefix(program, dir); ok {
			return name
		}
	}
	return program
}

// subject names it at the start of a sentence.
func (n *need) subject(workspace string) string {
	switch n.verb {
	case read:
		return fmt.Sprintf("Reading %.200q", pathname.Relative(workspace, n.target))
	case write:
		return fmt.Sprintf("Writing %.200q", pathname.Relative(workspace, n.target))
	case run:
		return fmt.Sprintf("Running %.200q", n.target)
	case connect:
		return fmt.Sprintf("Connecting to %.200s", n.target)
	case connectPort:
		return "Connecting to port " + n.target + " of the host"
	case callExternal:
		return fmt.Sprintf("Calling the external tool %.200q", n.toolName())
	case complete:
		return fmt.Sprintf("Completing %.200s", n.target)
	}
	return fmt.Sprintf("The target %.200q", n.target)
}
