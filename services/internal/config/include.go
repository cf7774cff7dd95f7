package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// A Fault is why an included file is not in force as it now stands.
type Fault struct {
	Tenant string
	Err    error
	// Kept says that the tenant has an earlier config. Otherwise it has none.
	Kept bool
}

// Unloaded reports whether a tenant is missing only because its file has a fault.
func (c *Config) Unloaded(tenant string) bool {
	return slices.ContainsFunc(c.Faults, func(f Fault) bool { return f.Tenant == tenant && !f.Kept })
}

// CheckLoaded fails for a tenant that is Unloaded. It fails as an outage does, so that work waits and no job is ended.
func (c *Config) CheckLoaded(tenant string) error {
	if !c.Unloaded(tenant) {
		return nil
	}
	return fault.New(fault.ServiceUnavailable, "the config file of tenant %q has a fault; ask the operator to mend it", tenant)
}

// An included is one version of a tenant's file, resolved under the main file.
type included struct {
	tenantFile
	tenant *Tenant
	found  *checker
}

// includer adds the tenants of the included files to a config. What it makes of them
// follows from their texts and their last good ones, so that every process gets the same.
type includer struct {
	*Config
	main     section
	defaults tenantDefaults
	// fresh and lastGood hold, by tenant, the versions that are valid by themselves.
	fresh, lastGood map[string]*included
}

// include adds a tenant for each included file, or failing that for its last good version. A fault goes
// to c.Faults. It fails the main file only for a reload that would leave a running tenant with no config.
func (c *Config) include(s section, defaults tenantDefaults, opts Options) {
	s.includePatterns(c.Include)
	c.stamp, c.included = stampOfIncluded(c), map[string]tenantFile{}
	if len(s.faults) > 0 {
		return // they would be blamed on each tenant that inherits them
	}
	in := includer{c, s, defaults, map[string]*included{}, map[string]*included{}}
	paths, faults, outdated := findTenantFiles(s, c.Include, opts.lastGood), map[string]error{}, map[string]error{}
	for name, files := range paths {
		if c.tenants[name] != nil {
			faults[name] = fmt.Errorf("%s: tenant %s is configured in %s; keep one of the two", files[0], name, c.Path)
			continue
		}
		file, err := readTenantFile(name, files)
		if err == nil {
			err = in.resolve(name, file, in.fresh)
		}
		faults[name] = err
		if kept, ok := opts.lastGood[name]; ok && kept == file && err == nil {
			in.lastGood[name] = in.fresh[name]
		} else if ok {
			outdated[name] = in.resolve(name, kept, in.lastGood)
		}
	}
	for name := range in.fresh {
		faults[name] = in.checkRoot(name, Names(paths))
	}

	for _, name := range Names(paths) {
		version := in.fresh[name]
		if faults[name] != nil {
			version = in.lastGood[name]
		}
		if version != nil {
			in.admit(name, version)
		} else if outdated[name] != nil && opts.reloading {
			s.in("include").fail("tenant %s would be left with no config; mend or remove its file first:\n%v", name, outdated[name])
		}
		if faults[name] != nil {
			c.Faults = append(c.Faults, Fault{Tenant: name, Err: faults[name], Kept: c.tenants[name] != nil})
		}
		if c.tenants[name] == nil {
			s.private = append(s.private, defaults.rootOf(name)) // it may have workspaces from before
		}
	}
}

// resolve puts a version among the others, if it is valid beside the main file.
func (in includer) resolve(name string, file tenantFile, among map[string]*included) error {
	var doc document
	if err := decode(file.Text, file.Path, &doc); err != nil {
		return err
	}
	if err := checkOwnTable(name, file); err != nil {
		return err
	}
	t := doc.Tenants[name]
	if t == nil {
		return fmt.Errorf("%s has no [tenants.%s], as when it is halfway through a save; to remove the tenant, remove the file", file.Path, name)
	}
	found := &checker{file: file.Path, lines: keyLines(file.Text), getenv: in.main.getenv, dataDir: in.main.dataDir, keySearch: in.main.keySearch}
	s := section{found, []string{"tenants", name}}
	in.defaults.resolve(s, name, t)
	// The variables that it names hold secrets, whatever else is wrong with it.
	in.main.secrets = append(in.main.secrets, found.secrets...)
	for _, other := range Names(in.tenants) {
		if overlap(t.WorkspaceRoot, in.tenants[other].WorkspaceRoot) {
			s.sharedRoot(t.WorkspaceRoot, other)
		}
	}
	if len(found.faults) == 0 {
		among[name] = &included{file, t, found}
	}
	return errors.Join(found.faults...)
}

// checkOwnTable refuses every key outside the table of the file's own tenant.
func checkOwnTable(name string, file tenantFile) error {
	for _, key := range writtenKeys(file.Text) {
		if !strings.EqualFold(key.parts[0], "tenants") || len(key.parts) > 1 && key.parts[1] != name {
			return fmt.Errorf("%s:%d: %s cannot be set here; this file is named after tenant %s, and holds only [tenants.%[4]s] and the tables beneath it",
				file.Path, key.line, strings.Join(key.parts, "."), name)
		}
	}
	return nil
}

// checkRoot blames a shared workspace_root on the file that brings it about, and never on
// the tenant that was there first. A tenant's default folder is its own even while it is unused.
func (in includer) checkRoot(name string, all []string) error {
	root := in.fresh[name].tenant.WorkspaceRoot
	if before := in.lastGood[name]; before != nil && before.tenant.WorkspaceRoot == root {
		return nil
	}
	s, chosen := section{in.fresh[name].found, []string{"tenants", name}}, root != in.defaults.rootOf(name)
	for _, other := range all {
		taken := func(version *included) bool { return version != nil && overlap(root, version.tenant.WorkspaceRoot) }
		if other != name && (taken(in.lastGood[other]) || chosen && (taken(in.fresh[other]) || overlap(root, in.defaults.rootOf(other)))) {
			s.sharedRoot(root, other)
		}
	}
	return errors.Join(s.faults...)
}

func overlap(a, b string) bool { return pathname.Within(a, b) || pathname.Within(b, a) }

func (s section) sharedRoot(root, other string) {
	s.in("workspace_root").fail("%s would be shared with tenant %s; give each tenant its own folder", root, other)
}

func (in includer) admit(name string, version *included) {
	in.tenants[name], in.included[name] = version.tenant, version.tenantFile
	main, found := in.main.checker, version.found
	main.warnings = append(main.warnings, found.warnings...)
	main.private = append(main.private, found.private...)
	main.keyPrograms = append(main.keyPrograms, found.keyPrograms...)
	main.keySearch = cmp.Or(main.keySearch, found.keySearch)
	// Its folder is private, and a link may lead out of that.
	folder, _ := filepath.EvalSymlinks(filepath.Dir(version.Path))
	if target, err := filepath.EvalSymlinks(version.Path); err == nil && !pathname.Within(target, folder) {
		main.private = append(main.private, target)
	}
}
