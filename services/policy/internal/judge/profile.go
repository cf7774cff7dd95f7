package judge

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/policy/internal/lattice"
)

// Up to fewPatterns denied paths are sent with every profile. A longer list gets a digest, so
// that a caller who has the list already is not sent it again.
const fewPatterns = 16

// walls is the effective authority as lists, made once for all of a judge's calls.
type walls struct {
	unsandboxed        bool
	read, write, hosts []string
	denied             []string
	deniedDigest       []byte
	processWrite       []string
	processHosts       []string
	ports              []uint32
	// serverHosts are listed for MCP servers, which reach them besides processHosts.
	serverHosts lattice.Hosts
	// These are the prohibited parts of what a fetch, a command and an MCP server can reach.
	deniedToFetch, deniedToProcess, deniedToServer []string
}

func (j *Judge) buildWalls() walls {
	caps := j.effective
	var w walls
	for _, rules := range j.rules {
		w.denied = append(w.denied, rules.Patterns(j.origin())...)
	}
	w.unsandboxed = len(w.denied) == 0 && caps.Read.IsAll() && caps.Write.IsAll() &&
		caps.Hosts.IsAll() && caps.DeniedHosts.IsEmpty() &&
		!slices.ContainsFunc(j.sides, func(s Side) bool { return s.Permission != fullAccess || !s.Tenant.SoleTenant || s.Tenant.HasSecrets })
	for _, path := range j.private.Elements() {
		w.denied = append(w.denied, pathname.Quote(path))
	}
	slices.Sort(w.denied)
	w.denied = slices.Clip(slices.Compact(w.denied))
	if len(w.denied) > fewPatterns {
		digest := sha256.Sum256([]byte(strings.Join(w.denied, "\x00")))
		w.deniedDigest = digest[:]
	}
	w.read, w.write, w.hosts = caps.Read.Elements(), caps.Write.Elements(), caps.Reach().Elements()
	// A process can read whatever is mounted for it to write.
	w.processWrite = caps.Write.Meet(caps.Read).Elements()
	w.deniedToFetch = caps.DeniedHosts.Meet(caps.Reach()).Elements()
	if caps.Abilities.Has(canConnectProcess) {
		w.processHosts, w.deniedToProcess = w.hosts, w.deniedToFetch
		for _, port := range caps.Ports.Elements() {
			if number, err := strconv.ParseUint(port, 10, 16); err == nil && caps.ReachesPort(port) {
				w.ports = append(w.ports, uint32(number))
			}
		}
	}
	for _, listed := range j.sides[0].Tenant.ServerHosts {
		w.serverHosts = w.serverHosts.Join(lattice.NewHosts(listed...))
	}
	w.deniedToServer = slices.Concat(w.deniedToProcess, caps.DeniedHosts.Meet(w.serverHosts).Elements())
	return w
}

// DeniedDigest identifies the denied paths of this judge's profiles, or is nil if they are few.
func (j *Judge) DeniedDigest() []byte { return j.walls().deniedDigest }

// profile shares its lists with the judge, so they must not be modified.
func (j *Judge) profile(tool lattice.Abilities) *internalv1.Profile {
	w := j.walls()
	p := &internalv1.Profile{Unsandboxed: w.unsandboxed, ReadPaths: w.read, WritePaths: w.processWrite, DeniedPaths: w.denied, Hosts: w.processHosts}
	p.DeniedHosts, p.ForClient = w.deniedToProcess, j.grant.ForClient
	switch tool {
	case canWrite:
		p.WritePaths = w.write
	case canRun:
		p.HostPorts = w.ports
	case canFetch:
		p.Hosts, p.DeniedHosts = w.hosts, w.deniedToFetch
	case canCallExternal:
		p.DeniedHosts = w.deniedToServer
	}
	return p
}

// encloses reports whether p allows no more than the profile that the judge would give the tool now.
func (j *Judge) encloses(p *internalv1.Profile, tool lattice.Abilities) bool {
	now := j.profile(tool)
	if now.Unsandboxed || p.GetUnsandboxed() {
		return now.Unsandboxed
	}
	denied := slices.Sorted(slices.Values(p.GetDeniedPaths()))
	for _, pattern := range now.DeniedPaths {
		if _, found := slices.BinarySearch(denied, pattern); !found {
			return false
		}
	}
	reach := lattice.NewHosts(p.GetHosts()...)
	if tool == canCallExternal {
		reach = reach.Join(j.walls().serverHosts)
	}
	return lattice.NewHosts(now.DeniedHosts...).Meet(reach).Within(lattice.NewHosts(p.GetDeniedHosts()...)) &&
		!slices.ContainsFunc(p.GetHostPorts(), func(port uint32) bool { return !slices.Contains(now.HostPorts, port) }) &&
		lattice.NewPaths(p.GetReadPaths()...).Within(lattice.NewPaths(now.ReadPaths...)) &&
		lattice.NewPaths(p.GetWritePaths()...).Within(lattice.NewPaths(now.WritePaths...)) &&
		lattice.NewHosts(p.GetHosts()...).Within(lattice.NewHosts(now.Hosts...))
}

// Tolerates reports whether something that is running may go on.
func (j *Judge) Tolerates(running *internalv1.RunningProfile) bool {
	c := j.callOf(running.GetTool(), running.GetActions(), 0)
	// A call that was given no walls, such as a wait for a job, has none to outgrow.
	return (!walled.Has(c.ability) || j.encloses(running.GetProfile(), c.ability)) && j.prohibited(c) == nil &&
		j.effective.Abilities.Has(c.ability) && c.firstOutside(&j.effective) == nil
}

// Covers reports whether j allows all that other does. In doubt it says no.
func (j *Judge) Covers(other *Judge) bool {
	now, before := j.sides[0].Prohibit, other.sides[0].Prohibit
	added := func(now, before []string) bool {
		return slices.ContainsFunc(now, func(rule string) bool { return !slices.Contains(before, rule) })
	}
	return reflect.DeepEqual(other.effective.Meet(j.effective), other.effective) &&
		!added(now.Commands, before.Commands) && !added(now.Paths, before.Paths) && !added(now.Tools, before.Tools)
}
