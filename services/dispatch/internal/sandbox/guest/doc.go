// Package guest is the first process of a sandbox, and the messages that steer it.
//
// The server starts its own binary with [Marker] in the environment, and this package's init
// function takes the process over. Go initialises a package once its imports are done, in order of
// import path, so by needing little more than syscall it runs before the SDKs, the database and
// even os have spent time or memory. Keep it that way: the server makes every decision and sends
// it as a [Plan].
//
// Capabilities, Landlock and seccomp belong to a thread. The guest confines its main thread and
// starts every command from it, which works with or without cgo. Its other threads stay able to
// mount, so that a file replaced on the host can be covered again without ending running jobs;
// commands cannot reach them, because the process is not dumpable.
package guest

// Name is what a guest is called in a list of processes.
const Name = "reins-sandbox"

// Marker is the environment variable that turns the binary into a guest.
const Marker = "REINS_SANDBOX_GUEST"

// The values of [Marker].
const (
	Serve = "serve" // be the guest
	Join  = "join"  // start the guest in the network namespace that is descriptor 4
)

// Blanks that a [Plan] creates for [OpMask] to put over a file or a folder.
const (
	BlankFile = "/sandbox/.blank-file"
	BlankDir  = "/sandbox/.blank-dir"
)

// HostRoot is where the host's tree is found while the sandbox's own is being built.
const HostRoot = "/.host"
