//go:build !linux

package notify

// Watch returns nil: on this system, folders have to be listed again.
func (s *Set[K]) Watch(K, int) *Watch { return nil }

// Close does nothing.
func (*Watch) Close() {}

// Trusted is false of every folder.
func Trusted(int) bool { return false }

func drain() {}
