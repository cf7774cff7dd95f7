//go:build !linux

package cgroup

import (
	"errors"
	"os"
)

// Only Linux has cgroups, so there is never a Tree or a Group.
type (
	Tree  struct{}
	Group struct{}
)

func Open() (*Tree, error)                  { return nil, errors.ErrUnsupported }
func (*Tree) Version() int                  { return 0 }
func (*Tree) LimitMemory(int64) error       { return errors.ErrUnsupported }
func (*Tree) Group(string) (*Group, error)  { return nil, errors.ErrUnsupported }
func (*Tree) Close() error                  { return nil }
func (*Group) Entries() ([]*os.File, error) { return nil, errors.ErrUnsupported }
func (*Group) Weigh(int) error              { return errors.ErrUnsupported }
func (*Group) LimitMemory(int64) error      { return errors.ErrUnsupported }
func (*Group) Kills() uint64                { return 0 }

// Memory is unknown here.
func Memory() (capacity, available int64) { return 0, 0 }

// OwnKills is unknown here.
func OwnKills() uint64 { return 0 }
