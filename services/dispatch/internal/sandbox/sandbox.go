// Package sandbox runs programs behind the walls that a [Spec] describes.
//
// A [Pool] keeps one warm sandbox for each session and spec. The sandbox's first process is this
// same binary (see package guest), so a warm command costs a message and a fork.
package sandbox

import (
	"crypto/x509"
	"io"
	"net"
	"os"
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/config"
)

// Spec says whose sandbox this is and what it may touch. Paths are absolute, and each stands for
// everything beneath it. Toolchains, the session's /tmp, home and loopback, and the tenant's caches
// come with every sandbox; the private paths of Reins never do.
type Spec struct {
	Tenant, Session string
	// Private gives the session caches of its own, since what it builds there is as private as its files.
	Private bool
	// Service names a program that must share no processes, /tmp, home or loopback with the agent's
	// commands, such as an MCP server. It is empty for those commands.
	Service string
	// Workspace is where commands start. It has no symbolic links in it, and it is only as visible
	// as Read and Write make it.
	Workspace string
	// Repository is the top of the repository above the workspace, or empty. It too is only as
	// visible as Read and Write make it.
	Repository  string
	Read, Write []string
	// Hidden holds doublestar patterns that may be neither read nor written.
	Hidden []string
	// WholeHistory shows a repository even if its history holds a hidden path. It is for Reins's own
	// use of git, whose output the agent does not see unfiltered.
	WholeHistory bool
	// Hosts holds the host patterns within reach. They tell toolchains whether to work offline;
	// Proxy is what enforces them.
	Hosts []string
	// DeniedHosts holds the exceptions to Hosts. They only tell sandboxes apart, so that a command does
	// not start in one that a new prohibition is about to end.
	DeniedHosts []string
	// HostPorts holds the ports of the sandbox's loopback that HostPort serves.
	HostPorts []uint16
	// Placeholders holds a NAME=value entry for each secret, and Authority is what the proxy
	// signs with for their hosts. Both are optional.
	Placeholders []string
	Authority    *x509.Certificate
	// Unconfined asks for no walls at all. It is refused when there are several tenants.
	Unconfined bool
	// ForClient keeps a client's own commands out of the model's sandbox, which a change of mode ends.
	ForClient bool

	// Proxy serves a connection to the sandbox's HTTP proxy, its only way out, and closes it. It
	// is not part of a sandbox's identity: the latest one given is used.
	Proxy func(net.Conn)
	// HostPort is to a connection to one of HostPorts what Proxy is to the proxy.
	HostPort func(port uint16, conn net.Conn)
	// Notify, if set, is given sentences for the user, perhaps the same one many times.
	Notify func(text string)
	// Keep, if set, is called once for each sandbox, before a command starts in it. It is given
	// the means to end the sandbox with all its processes, and returns a function to be called,
	// perhaps more than once, when the sandbox has ended.
	Keep func(end func()) (gone func())
}

// SpecFor returns the spec that enforces policy's profile.
func SpecFor(scope *internalv1.Scope, profile *internalv1.Profile) Spec {
	return Spec{
		Tenant:      scope.GetTenant(),
		Session:     scope.GetSessionId(),
		Private:     scope.GetPrivate(),
		Workspace:   scope.GetWorkspacePath(),
		Repository:  scope.GetRepositoryPath(),
		Read:        slices.Clip(profile.GetReadPaths()),
		Write:       slices.Clip(profile.GetWritePaths()),
		Hidden:      slices.Clip(profile.GetDeniedPaths()),
		Hosts:       slices.Clip(profile.GetHosts()),
		DeniedHosts: slices.Clip(profile.GetDeniedHosts()),
		Unconfined:  profile.GetUnsandboxed(),
		ForClient:   profile.GetForClient(),
	}
}

// Equal reports whether commands under the two specs share a sandbox.
func (s Spec) Equal(o Spec) bool {
	return s.Tenant == o.Tenant && s.Session == o.Session && s.Private == o.Private && s.Service == o.Service &&
		s.Workspace == o.Workspace && s.Repository == o.Repository && s.Unconfined == o.Unconfined && s.ForClient == o.ForClient &&
		s.WholeHistory == o.WholeHistory && s.Authority == o.Authority && slices.Equal(s.Placeholders, o.Placeholders) &&
		slices.Equal(s.Read, o.Read) && slices.Equal(s.Write, o.Write) && slices.Equal(s.Hidden, o.Hidden) &&
		slices.Equal(s.Hosts, o.Hosts) && slices.Equal(s.DeniedHosts, o.DeniedHosts) && slices.Equal(s.HostPorts, o.HostPorts)
}

func (s Spec) local() bool { return s.Tenant == config.LocalTenant }

// Command is a program to run.
type Command struct {
	// Args holds the program, which is looked for on PATH, and its arguments. One that cannot be
	// started says why on Stderr and exits with 127, as it would in a shell.
	Args []string
	// Script, in place of Args, is run by [Shell] as if after -c. One like the sandbox's last, with
	// the same Dir and Env, no input, no report and one writer, finds its shell already started.
	Script string
	// Dir defaults to the workspace.
	Dir string
	// Env holds NAME=value entries that add to the sandbox's, or replace them.
	Env []string
	// Stdin, Stdout and Stderr are optional, and an *os.File is handed over as it is. Any other
	// writer gets what was written up to the program's exit, and nothing that it left running
	// writes later. Give Stdout and Stderr the same writer to keep their order.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Later, if set, gets that later output.
	Later io.Writer
	// Report is optional, and becomes the program's descriptor [ReportFD].
	Report *os.File
	// Trusted marks a command of Reins's own, which writes little, and may when its tenant has no room.
	Trusted bool

	// maxFile is the length that its files may reach, or negative for any.
	maxFile int64
}

// ReportFD is clear of the descriptors that scripts name and that bash picks.
const ReportFD = 47

// Exit says how a process ended.
type Exit struct {
	// Code is the exit code, 128 plus the number of a fatal signal, or -1 if the sandbox was lost.
	Code int
	// Stopped says that a context, [Process.Stop] or the closing of its sandbox ended it.
	Stopped bool
	// Survivors says that processes which it started, with & for one, are still running.
	Survivors bool
	// Note is a sentence for whoever ran it when the sandbox stepped in, at a limit for one.
	Note string
}

// Wall is what keeps a sandbox's commands from a path.
type Wall int

// The walls that can stand at a path.
const (
	NoWall     Wall = iota
	Hidden          // it is prohibited or private
	GitControl      // it steers the host's git, and so is read-only
	ReadOnly        // it is shown, and may not be written
	Outside         // it is not shown
)

// Walls says what stands around the commands of a sandbox.
type Walls struct {
	// Tier is empty for no sandbox.
	Tier config.Tier
	// Landlock is the version of Landlock in use, or 0.
	Landlock int
	// Weakened says why the tier is not the strongest, and what to do about that.
	Weakened string
}
