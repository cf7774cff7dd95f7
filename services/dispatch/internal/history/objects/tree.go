package objects

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// The modes that git gives a tree's entries.
const (
	File       = 0o100644
	Executable = 0o100755
	Link       = 0o120000
	Folder     = 0o040000
	// Gitlink is for an entry whose id names nothing in this repository.
	Gitlink = 0o160000
	// TypeBits tell these apart, whatever the permissions.
	TypeBits = 0o170000
)

// An Entry is a name in a tree.
type Entry struct {
	Name string
	Mode uint32
	ID   ID
}

// EncodeTree sorts the entries as git does, and returns the tree's content.
func EncodeTree(entries []Entry) []byte {
	key := func(e Entry) string {
		if e.Mode&TypeBits == Folder {
			return e.Name + "/"
		}
		return e.Name
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(key(a), key(b)) })
	out := make([]byte, 0, 72*len(entries))
	for _, e := range entries {
		out = append(strconv.AppendUint(out, uint64(e.Mode), 8), ' ')
		out = append(append(append(out, e.Name...), 0), e.ID[:]...)
	}
	return out
}

// PutTree stores a tree.
func (s *Store) PutTree(entries []Entry) (ID, error) {
	content := EncodeTree(entries)
	id := Sum(Tree, content)
	return id, s.Put(id, Tree, content)
}

// Tree reads a tree.
func (r *Reader) Tree(id ID) (entries []Entry, err error) {
	kind, rest, err := r.Read(id)
	for err == nil && len(rest) > 0 {
		head, tail, _ := bytes.Cut(rest, []byte{0})
		mode, name, _ := strings.Cut(string(head), " ")
		bits, bad := strconv.ParseUint(mode, 8, 32)
		if kind != Tree || bad != nil || len(tail) < len(id) {
			return nil, ErrDamaged
		}
		entries, rest = append(entries, Entry{name, uint32(bits), ID(tail)}), tail[len(id):]
	}
	return entries, err
}
