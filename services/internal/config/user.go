package config

import "path/filepath"

// User says where the local user keeps their own instructions and skills. A field is empty if there is no such place.
type User struct {
	// ConfigDir is the folder of the config file, whether or not there is one.
	ConfigDir string
	// Skills is ~/.agents/skills.
	Skills string
}

func newUser(opts Options) (u User) {
	if opts.Path != "" {
		u.ConfigDir = filepath.Dir(opts.Path)
	}
	if home := opts.Getenv("HOME"); filepath.IsAbs(home) {
		u.Skills = filepath.Join(home, ".agents", "skills")
	}
	return u
}
