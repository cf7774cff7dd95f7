package guest

// Op is one kind of change to the sandbox's file tree.
type Op uint8

// The operations that build the tree create their Path.
const (
	OpReadOnly  Op = iota // show the host's Source
	OpWritable            // show the host's Source and let it be written
	OpDevice              // show the host's device Source
	OpTmpfs               // mount an empty tmpfs with the options in Source
	OpProc                // mount the PID namespace's proc
	OpTerminals           // mount a private devpts
	OpLink                // make a symbolic link to Source
	OpFile                // write Source as the file's content, which can be run if it is a script
	OpOverlay             // mount an overlay with the options in Source, if the kernel will
	OpFolder              // make a folder
	OpSeal                // make the mount at Path read-only
)

// The operations that shield a Path apply to a running sandbox too, and skip one that is gone.
const (
	OpPin    Op = iota + 32 // stop it being renamed or removed
	OpFreeze                // stop it being changed at all
	OpMask                  // put a blank over it
)

// Mount is one change to the sandbox's file tree. No path in it may go through a symbolic link.
type Mount struct {
	Op           Op
	Path, Source string
}

// Rule grants Landlock rights beneath a path.
type Rule struct {
	Path   string
	Access uint64
}

// Landlock is a ruleset. One that handles nothing is not applied.
type Landlock struct {
	Handled, Scoped uint64
	Rules           []Rule
}

// Plan is the first message to a guest: how to build the sandbox. The entries of the cgroups that it
// should join come along.
type Plan struct {
	// Isolated says that the guest is PID 1 of new namespaces. The next six fields need it. [Ready]
	// then brings the sandbox's /proc and its network namespace.
	Isolated       bool
	NewNetwork     bool // its loopback is not up yet
	UIDMap, GIDMap string
	Mounts         []Mount
	MaxTasks       uint64 // threads in the whole sandbox; 0 is no limit
	OwnPIDMax      bool   // apply MaxTasks through pid_max, which this kernel keeps per namespace

	Landlock Landlock
	// Filter is a seccomp program. Without one, commands are not confined at all.
	Filter string
	// Supervised is a program to try first, whose listener is sent back with [Ready]. The kernel
	// refuses it if the server itself runs under one.
	Supervised string

	Env          []string
	Forbidden    []string // files that end every process, and are removed, if they appear
	Family       uint32   // the upper half of the mark that this guest's processes carry
	MaxProcesses uint64   // for each command; 0 is no limit
	MaxMemory    uint64   // bytes for each command; 0 is no limit
}

// Verb says what a [Request] asks for.
type Verb uint8

// The requests that a guest serves.
const (
	Start     Verb = iota // run Args, on the descriptors sent along
	Resume                // the command that waited has been given its work
	Terminate             // send SIGTERM to all that command ID started
	Kill                  // kill all that command ID started, and answer [Killed]
	Shield                // apply Mounts and replace the forbidden files
	Open                  // make a TCP socket for IPv4 or IPv6, and answer [Opened]
)

// Request is every later message to a guest.
type Request struct {
	Verb      Verb
	ID        uint32
	Dir       string
	Args, Env []string
	Numbers   []int // that the descriptors get in the command; input defaults to /dev/null
	Waits     bool  // the command does nothing until [Resume], and is killed by the next Start
	MaxFile   int   // the length that its files may reach, or negative for any
	Mounts    []Mount
	Forbidden []string
	IPv6      bool
}

// News says what a [Reply] reports.
type News uint8

// The replies that a guest sends.
const (
	Ready    News = iota // the sandbox is built, and ID is the guest's process id on the host
	Failed               // Text says why the guest is leaving
	Exited               // command ID ended with Status
	Emptied              // the survivors of command ID have ended too
	Killed               // nothing that command ID started is left
	Opened               // request ID's socket comes along, unless Text says why not
	Measured             // Memory has changed
)

// Cause says why the guest itself killed a command.
type Cause uint8

// The causes of a kill.
const (
	NoCause Cause = iota
	TooManyProcesses
	TooMuchMemory
	ForbiddenFile // Text names it
)

// Reply is a message from a guest.
type Reply struct {
	News      News
	ID        uint32
	Status    uint32 // as wait(2) gives it
	Cause     Cause
	Lingering bool // some process is still running in the sandbox
	Survivors bool // and this command started one of them
	Text      string
	Written   uint64 // bytes that the command sent to disks
	Grouped   bool   // the guest has joined the cgroups
	Memory    []Use
}

// Use is the memory of a command. That of command 0 belongs to none.
type Use struct {
	ID    uint32
	Bytes uint64
}

func (u *Use) code(c *codec) {
	number(&u.ID, c)
	number(&u.Bytes, c)
}

func (m *Mount) code(c *codec) {
	number(&m.Op, c)
	text(&m.Path, c)
	text(&m.Source, c)
}

func (r *Rule) code(c *codec) {
	text(&r.Path, c)
	number(&r.Access, c)
}

func (p *Plan) code(c *codec) {
	flag(&p.Isolated, c)
	text(&p.UIDMap, c)
	text(&p.GIDMap, c)
	list(&p.Mounts, c, (*Mount).code)
	flag(&p.NewNetwork, c)
	number(&p.MaxTasks, c)
	flag(&p.OwnPIDMax, c)
	number(&p.Landlock.Handled, c)
	number(&p.Landlock.Scoped, c)
	list(&p.Landlock.Rules, c, (*Rule).code)
	text(&p.Filter, c)
	text(&p.Supervised, c)
	list(&p.Env, c, text)
	list(&p.Forbidden, c, text)
	number(&p.Family, c)
	number(&p.MaxProcesses, c)
	number(&p.MaxMemory, c)
}

func (r *Request) code(c *codec) {
	number(&r.Verb, c)
	number(&r.ID, c)
	text(&r.Dir, c)
	list(&r.Args, c, text)
	list(&r.Env, c, text)
	list(&r.Numbers, c, number)
	flag(&r.Waits, c)
	number(&r.MaxFile, c)
	list(&r.Mounts, c, (*Mount).code)
	list(&r.Forbidden, c, text)
	flag(&r.IPv6, c)
}

func (r *Reply) code(c *codec) {
	number(&r.News, c)
	number(&r.ID, c)
	number(&r.Status, c)
	number(&r.Cause, c)
	flag(&r.Lingering, c)
	flag(&r.Survivors, c)
	text(&r.Text, c)
	number(&r.Written, c)
	flag(&r.Grouped, c)
	list(&r.Memory, c, (*Use).code)
}
