//go:build !linux

package workspace

func flushVolume(string) bool { return false }
