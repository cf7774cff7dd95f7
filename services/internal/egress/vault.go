package egress

import (
	"slices"
	"sync"

	"github.com/reins/reins/services/internal/config"
)

// rememberedValues is how many of a secret's values stay masked after it has been rotated.
const rememberedValues = 8

// A Vault is what the guards of one process share about secrets. The zero Vault is ready.
type Vault struct {
	mu        sync.Mutex
	authority *Authority
	values    map[secretKey][]config.Secret // the latest last
}

type secretKey struct{ tenant, name string }

// Authority returns the one that a new sandbox should trust.
func (v *Vault) Authority() (*Authority, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.authority == nil || v.authority.needsRenewal() {
		fresh, err := newAuthority()
		if err != nil {
			return nil, err
		}
		v.authority = fresh
	}
	return v.authority, nil
}

// remember adds a value, unless it is empty, and returns all that a server may still have.
func (v *Vault) remember(key secretKey, value config.Secret) (all []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	known := v.values[key]
	if value.Reveal() != "" {
		known = append(slices.DeleteFunc(known, func(old config.Secret) bool { return old.Reveal() == value.Reveal() }), value)
		known = known[max(0, len(known)-rememberedValues):]
		if v.values == nil {
			v.values = map[secretKey][]config.Secret{}
		}
		v.values[key] = known
	}
	for _, value := range known {
		all = append(all, value.Reveal())
	}
	return all
}
