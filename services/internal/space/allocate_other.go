//go:build !linux

package space

import "os"

// Allocate makes a file that is from bytes long take up to bytes on the disk.
func Allocate(file *os.File, from, to int64) error { return fill(file, from, to) }
