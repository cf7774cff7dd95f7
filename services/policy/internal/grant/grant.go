// Package grant defines what is frozen for a turn, and seals it so that only
// policy can make or change one.
//
// A grant holds the inputs of policy and not its conclusions. A call is judged
// by the same code twice, on the frozen inputs and on the live ones.
package grant

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathrule"
)

// A Grant is the most that one turn, or one crew within it, may do.
type Grant struct {
	Scope Scope    `json:"scope"`
	Round bool     `json:"round,omitzero"`
	Tools []string `json:"tools"`
	// Asker is the tool that requests permissions, if the turn has one.
	Asker string `json:"asker,omitzero"`
	// ForClient marks the turn of a client's own command.
	ForClient bool `json:"for_client,omitzero"`
	// Terms holds the agent's own terms, then those of each agent above it.
	Terms []Terms `json:"terms"`
}

// Scope is whose work a grant is for.
type Scope struct {
	Tenant    string `json:"tenant"`
	Session   string `json:"session"`
	Turn      string `json:"turn"`
	Workspace string `json:"workspace"`
	// Repository is the top of the repository above the workspace, or empty.
	Repository string `json:"repository,omitzero"`
}

// Terms are the controls and the config at one moment.
type Terms struct {
	Mode        reinsv1.Mode            `json:"mode"`
	Disposition reinsv1.Disposition     `json:"disposition"`
	Permission  reinsv1.PermissionLevel `json:"permission"`
	GateClosed  bool                    `json:"gate,omitzero"`
	PlanPhase   bool                    `json:"phase,omitzero"`
	ReadOnly    bool                    `json:"read_only,omitzero"` // of a crew that runs beside other calls
	Posture     string                  `json:"posture,omitzero"`
	Preset      *config.Preset          `json:"preset,omitzero"`
	Prohibit    config.Prohibit         `json:"prohibit,omitzero"`
	// Digest identifies the tenant's settings. Settings repeats them unless they
	// are large, because a grant travels with every call.
	Digest   string    `json:"digest"`
	Settings *Settings `json:"settings,omitzero"`
}

// Settings are the parts of a tenant's config that bear on authority.
type Settings struct {
	Ceiling reinsv1.PermissionLevel `json:"ceiling"`
	// HostPaths lets the ceiling extend beyond the workspace.
	HostPaths bool `json:"host_paths,omitzero"`
	// ReadsRepository extends every level's reading to the scope's repository.
	ReadsRepository bool `json:"reads_repository,omitzero"`
	// SoleTenant means that nobody else's work is on this server.
	SoleTenant    bool            `json:"sole,omitzero"`
	Hosts         []string        `json:"hosts,omitzero"`
	ReadOnlyTools []string        `json:"read_only_tools,omitzero"`
	CrewDepth     int             `json:"crew_depth,omitzero"`
	Prohibit      config.Prohibit `json:"prohibit,omitzero"`
	// AskHosts are within the ceiling, and beyond the level until a human grants them.
	AskHosts []string `json:"ask_hosts,omitzero"`
	// HasSecrets keeps commands in the sandbox, outside which they could read the values.
	HasSecrets bool `json:"has_secrets,omitzero"`
	// HostPorts are the ports of the host that commands may reach.
	HostPorts []uint16 `json:"host_ports,omitzero"`
	// RemoteTools gives the host of each MCP server that is reached by URL.
	RemoteTools map[string]string `json:"remote_tools,omitzero"`
	// ServerHosts gives the hosts that the operator listed for each local MCP server.
	ServerHosts map[string][]string `json:"server_hosts,omitzero"`
	// Private lists the server's own files.
	Private pathrule.Private `json:"private,omitzero"`
}

// ErrInvalid means that a grant was not sealed with this key, or was changed.
var ErrInvalid = errors.New("the grant is not one that this policy service issued")

// Seal encodes g after an HMAC of the encoding.
func Seal(key []byte, g *Grant) ([]byte, error) {
	body, err := json.Marshal(g)
	if err != nil {
		return nil, err
	}
	return append(sign(key, body), body...), nil
}

// Open checks and decodes what Seal returned.
func Open(key, sealed []byte) (*Grant, error) {
	if len(key) == 0 || len(sealed) < sha256.Size || !hmac.Equal(sealed[:sha256.Size], sign(key, sealed[sha256.Size:])) {
		return nil, ErrInvalid
	}
	// A limit that another version of Reins froze must not be dropped unread.
	decoder := json.NewDecoder(bytes.NewReader(sealed[sha256.Size:]))
	decoder.DisallowUnknownFields()
	var g Grant
	if err := decoder.Decode(&g); err != nil {
		return nil, errors.New("the grant was issued by another version of Reins")
	}
	return &g, nil
}

func sign(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("reins grant\x00"))
	mac.Write(body)
	return mac.Sum(nil)
}
