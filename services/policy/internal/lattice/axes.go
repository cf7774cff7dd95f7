package lattice

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

type (
	// Paths holds clean absolute paths. Each contains everything beneath it.
	Paths = Set[pathAxis]
	// Programs holds programs with leading arguments: "git" contains "git log", and "*" all.
	Programs = Set[programAxis]
	// Hosts holds lower-case hosts. "*.example.com" contains its subdomains, and "*" all.
	Hosts = Set[hostAxis]
	// Tools holds dotted names. "files.*" contains "files.search", and "*" all.
	Tools = Set[toolAxis]
	// Ports holds port numbers in decimal. Like a tool's plain name, each contains no other.
	Ports = Set[toolAxis]
)

// NewPaths returns the set of the given paths.
func NewPaths(paths ...string) Paths { return setOf[pathAxis](paths) }

// NewPrograms returns the set of the given programs.
func NewPrograms(programs ...string) Programs { return setOf[programAxis](programs) }

// NewHosts returns the set of the given hosts.
func NewHosts(hosts ...string) Hosts { return setOf[hostAxis](hosts) }

// NewTools returns the set of the given tools.
func NewTools(tools ...string) Tools { return setOf[toolAxis](tools) }

// NewPorts returns the set of the given ports.
func NewPorts(ports ...uint16) Ports {
	numbers := make([]string, len(ports))
	for i, port := range ports {
		numbers[i] = strconv.Itoa(int(port))
	}
	return setOf[toolAxis](numbers)
}

type pathAxis struct{}

func (pathAxis) key(path string) string {
	if path == "/" {
		return ""
	}
	return path + "/"
}

func (pathAxis) element(key string) string { return cmp.Or(strings.TrimSuffix(key, "/"), "/") }

type programAxis struct{}

func (programAxis) key(words string) string {
	if words == "*" {
		return ""
	}
	return words + " "
}

func (programAxis) element(key string) string { return cmp.Or(strings.TrimSuffix(key, " "), "*") }

// exact ends the key of a name that contains no other.
const exact = "\x00"

type toolAxis struct{}

func (toolAxis) key(name string) string {
	if name == "*" || strings.HasSuffix(name, ".*") {
		return name[:len(name)-1]
	}
	return name + exact
}

func (toolAxis) element(key string) string {
	if name, ok := strings.CutSuffix(key, exact); ok {
		return name
	}
	return key + "*"
}

// A host is a dotted name written backwards.
type hostAxis struct{}

func (hostAxis) key(host string) string { return toolAxis{}.key(reverseLabels(host)) }

func (hostAxis) element(key string) string { return reverseLabels(toolAxis{}.element(key)) }

func reverseLabels(name string) string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}
