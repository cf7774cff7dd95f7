// Package toolchain describes the compilers and package managers that Reins knows: what each needs
// of the host to build in a sandbox, and where it downloads from. Each is a row in rows.go.
//
// Lists of names are strings of words. A place is a list of templates, of which the first counts
// whose variables all have values. Those are the host's settings, and ${prefix:NAME} is the folder
// above the one that holds the program NAME.
package toolchain

import (
	"path"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/pathname"
)

// A Toolchain is one row.
type Toolchain struct {
	// Programs are those whose installation is shown, if they are on PATH. Parts limits that to some
	// of its folders, where others may hold credentials.
	Programs, Parts string
	// Pass names the settings that commands get, less any password in a URL. Paths names those that
	// are a file or folder, which is shown too.
	Pass, Paths string
	Installs    []Install
	Files       []File
	// Set holds NAME=value entries for all commands, and Online and Offline for those that can or
	// cannot reach some host. In a value, $NAME is the command's own variable, $JAVA_PROXY is the
	// options that give Java the proxy, and "=~/" leads to the sandbox's home.
	Set, Online, Offline []string
	// Landlock holds more for that tier, where a file that cannot be read is still seen to exist.
	Landlock []string
	// Projects names the files that mark a project, for the caches that cost time to prepare.
	Projects string
	Caches   []Cache
	Registry Registry
}

// An Install is what a version manager has installed. It looks under HOME, which is another folder
// in the sandbox, so Variable tells it where. Only Part is shown, if that is set.
type Install struct{ Variable, Place, Part string }

// A File holds a tool's settings. Commands never see it, since it may hold credentials.
type File struct {
	// Places are those of all the files that count, each outranking those before it.
	Places []string
	Format Format
	// Prefix goes before each key to name its setting. A variable of that name outranks the file.
	Prefix string
	// Copy is where, in the sandbox's home, commands find what Format keeps of the files. Text is
	// added to that.
	Copy, Text string
	// Personal limits the copy to those who may read the user's caches.
	Personal bool
}

// A Cache is a folder of downloads or build results. Each tenant has its own. The local user's
// commands can also read the one on the host, and never write it.
type Cache struct {
	// Home is its path in the sandbox's home, and Place the host's. Parts limits both to some folders.
	Home, Place, Parts string
	Layer              Layer
	// Variable tells the tool where a cache is that is not at Home.
	Variable string

	// The rest is for a cache with no layer, as all are in the landlock tier.

	// Direct says that the tool can use the host's cache read-only. It does so while offline, until
	// the tenant's has the folder Filled, and always if a setting in Pinned has a value.
	Direct         bool
	Filled, Pinned string
	// Otherwise the host's feeds the tenant's: Seed names the parts to link or copy, and Feed
	// returns the NAME=value that makes the tool look there.
	Seed string
	Feed func(get func(name string) string, cache string, online bool) string
	// Built is a file, named from an archive's folder, which marks one that a build may write again.
	Built string
}

// Layer says how a writable layer lies over the host's cache.
type Layer int

// The kinds of layer.
const (
	NoLayer Layer = iota
	// SessionLayer lasts for a session, since a file in it hides the host's later versions.
	SessionLayer
	// SessionLayerInPlace also keeps the host's path, which the tool writes into projects.
	SessionLayerInPlace
	// TenantLayer is for a cache whose files never change. It needs a project that may be read whole,
	// or what was built from the rest would tell on it.
	TenantLayer
)

// SharedCaches names the folders in a home that a tenant's sessions share. The rest of
// ~/.cache is not among them: programs also keep tokens, answers and copies of their input there.
func SharedCaches() []string {
	var shared []string
	for _, t := range All() {
		for _, c := range t.Caches {
			if !pathname.WithinAny(c.Home, shared) {
				shared = append(shared, c.Folders(c.Home)...)
			}
		}
	}
	return slices.Clip(shared)
}

// Folders returns those that make up a cache which lies at dir.
func (c Cache) Folders(dir string) []string {
	var folders []string
	for part := range strings.FieldsSeq(c.Parts) {
		folders = append(folders, path.Join(dir, part))
	}
	if folders == nil {
		return []string{dir}
	}
	return folders
}
