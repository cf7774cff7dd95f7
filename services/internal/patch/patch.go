// Package patch reads the patch format that OpenAI's models are trained on, and
// applies its hunks to text. It does no I/O.
//
//	*** Begin Patch
//	*** Update File: greet.py
//	@@ def greet():
//	-    print("Hi")
//	+    print("Hello")
//	*** End Patch
//
// A slip that can mean only one thing is accepted. Whatever could change the wrong
// lines is an error that says how to write it instead.
package patch

// An Operation is what a section does to its file.
type Operation uint8

// The operations.
const (
	Add Operation = iota + 1
	Update
	Delete
)

// A Section is a patch's part about one file.
type Section struct {
	Operation Operation
	Path      string
	// MoveTo is an updated file's new path, or empty.
	MoveTo string
	// Content is an added file's.
	Content string
	Hunks   []Hunk
}

// A Hunk is one stretch of an updated file.
type Hunk struct {
	// Anchors are the lines under which it lies, the outermost first.
	Anchors []string
	Lines   []Line
	// AtEnd says that it reaches the end of the file.
	AtEnd bool
	// numbered says that its header has line numbers, which are not trusted.
	numbered bool
	// oldUnended and newUnended say that the file's last line has no ending, before and after.
	oldUnended, newUnended bool
}

// A Mark says what becomes of a line.
type Mark byte

// The marks.
const (
	Kept    Mark = ' '
	Removed Mark = '-'
	Added   Mark = '+'
)

// A Line is one of a hunk's, without its ending.
type Line struct {
	Mark Mark
	Text string
}

// Paths returns the files that sections name, in order.
func Paths(sections []Section) (paths []string) {
	for _, s := range sections {
		if paths = append(paths, s.Path); s.MoveTo != "" {
			paths = append(paths, s.MoveTo)
		}
	}
	return paths
}
