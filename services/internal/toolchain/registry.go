package toolchain

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// hostInURL captures a URL's host.
const hostInURL = `https?://(?:[^/\s]*@)?(\[[^]]*\]|[\w.-]+)`

const askTimeout = time.Minute

// A Registry says how to learn where a toolchain downloads from. Reins has no list of its own: the
// tool is asked, and so a mirror counts like any other.
type Registry struct {
	// Name stands for the registry in --allow-host.
	Name string
	// Ask is a command, and Find an expression that captures each host in its output. With Subdomains,
	// the hosts beneath those count too.
	Ask        []string
	Find       string
	Subdomains bool
	// Others matches the names of settings whose URLs count too. If a setting in Replaced has a value,
	// only those do, unless one of them is the registry that was asked for.
	Others, Replaced string
}

// Hosts returns the hosts that a registry's name stands for, and any other name as it is.
func Hosts(name string, env []string) ([]string, error) {
	i := slices.IndexFunc(All(), func(t Toolchain) bool { return t.Registry.Name == name })
	if i < 0 || name == "" {
		return []string{name}, nil
	}
	r, h := All()[i].Registry, Read(env)
	var others []string
	wanted := regexp.MustCompile(`^(` + r.Others + `)$`)
	for _, setting := range slices.Sorted(maps.Keys(h.settings)) {
		if wanted.MatchString(setting) {
			others = append(others, captures(hostInURL, h.Get(setting))...)
		}
	}
	hosts, err := r.ask(h, env)
	replaced := slices.ContainsFunc(strings.Fields(r.Replaced), func(setting string) bool { return h.Get(setting) != "" })
	if replaced && others != nil && !slices.ContainsFunc(hosts, func(host string) bool { return slices.Contains(others, host) }) {
		hosts, err = nil, nil
	}
	for _, host := range others {
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

func (r Registry) ask(h *Host, env []string) ([]string, error) {
	program := h.LookPath(r.Ask[0])
	if program == "" {
		return nil, fmt.Errorf("%s takes the program %s, which is not on PATH; name the registry's host instead", r.Name, r.Ask[0])
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, r.Ask[1:]...)
	// Away from the workspace, whose .npmrc or go.mod must have no say.
	cmd.Dir, cmd.Env = string(os.PathSeparator), env
	out, err := cmd.Output()
	hosts := captures(r.Find, string(out))
	switch {
	case hosts == nil && err != nil:
		return nil, fmt.Errorf("%s failed when asked for its registry: %w; name the registry's host instead", program, err)
	case hosts == nil:
		return nil, fmt.Errorf("%s names no registry; name a host instead", program)
	case r.Subdomains:
		return append(hosts, "*."+hosts[0]), nil
	}
	return hosts, nil
}

func captures(expression, text string) (hosts []string) {
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(text, -1) {
		hosts = append(hosts, strings.Trim(match[1], "[]"))
	}
	return hosts
}
