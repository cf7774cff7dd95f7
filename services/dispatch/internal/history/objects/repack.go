package objects

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/reins/reins/services/internal/space"
)

const (
	// Each turn that writes adds a pack, and each lookup tries them all.
	maxSmallPacks = 32
	smallPack     = 4 << 20
)

// Merge makes one pack of the small ones, if there are many. No object is ever
// missing meanwhile, so other processes may use the store. The new pack must fit in room.
func (s *Store) Merge(ctx context.Context, room func() int64) error {
	var names []string
	var list bytes.Buffer
	s.mu.RLock()
	for name, pack := range s.packs {
		if strings.HasPrefix(name, ownPrefix) && pack.size < smallPack {
			names = append(names, name)
		}
	}
	if len(names) < maxSmallPacks {
		s.mu.RUnlock()
		return nil
	}
	for _, name := range names {
		for i := range s.packs[name].count {
			fmt.Fprintf(&list, "%x\n", s.packs[name].id(i))
		}
	}
	s.mu.RUnlock()
	// It takes milliseconds, and would leave files behind if it were cut off.
	return s.replace(context.WithoutCancel(ctx), &list, room, func(name string) bool { return slices.Contains(names, name) })
}

// Keep deletes all but the objects and adopted packs with the given ids. Nobody
// else may use the store meanwhile, and the draft must have been sealed. A copy of what stays must fit in room.
func (s *Store) Keep(ctx context.Context, wanted map[ID]struct{}, room func() int64) error {
	s.load()
	stays := func(name string) bool {
		id, adopted := ParseID(strings.TrimPrefix(strings.TrimPrefix(name, adoptedPrefix), untrustedPrefix))
		_, named := wanted[id]
		return adopted && named
	}
	var list bytes.Buffer
	s.mu.RLock()
	var staying []*packIndex
	for name, pack := range s.packs {
		if stays(name) {
			staying = append(staying, pack)
		}
	}
	for id := range wanted {
		if s.has(id) && !slices.ContainsFunc(staying, func(pack *packIndex) bool { return pack.has(id) }) {
			fmt.Fprintln(&list, id)
		}
	}
	s.mu.RUnlock()
	return s.replace(ctx, &list, room, func(name string) bool { return !stays(name) })
}

// replace packs the listed objects, and then deletes the files that goes names.
func (s *Store) replace(ctx context.Context, list *bytes.Buffer, room func() int64, goes func(name string) bool) error {
	defer s.load()
	var made string
	if list.Len() > 0 {
		if needs, err := s.packedSize(ctx, list.Bytes()); err != nil {
			return err
		} else if needs > room() {
			return fmt.Errorf("that takes %s for a while, and the disk has too little to spare (limits.disk_reserve_bytes)", space.Show(needs))
		}
		cmd := s.repository().git(ctx, "-c", "pack.writeReverseIndex=false", "pack-objects", "--quiet", "--threads=1", "--window=0", s.path("pack"))
		cmd.Stdin = list
		out, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("git pack-objects: %w", err)
		}
		made = ownPrefix + strings.TrimSpace(string(out))
	}
	err := Flush(s.path(""))
	for _, entry := range s.files() {
		if name := strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())); err == nil && name != made && goes(name) {
			os.Remove(s.path(entry.Name()))
		}
	}
	return err
}

// packedSize returns the space that the listed objects take in their packs.
func (s *Store) packedSize(ctx context.Context, list []byte) (total int64, _ error) {
	cmd := s.repository().git(ctx, "cat-file", "--buffer", "--batch-check=%(objectsize:disk)")
	cmd.Stdin = bytes.NewReader(list)
	out, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("git cat-file: %w", err)
	}
	for line := range strings.Lines(string(out)) {
		size, _ := strconv.ParseInt(strings.TrimSpace(line), 10, 64) // One that is missing takes none.
		total += size
	}
	return total, nil
}
