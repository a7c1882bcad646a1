package state

import "github.com/redoubt-sandbox/redoubt/policy"

// A Policy is what later commands need of the one that a container was created under.
// Its files may have changed since. It holds no secret's value.
type Policy struct {
	// Files are absolute paths.
	Files []string `json:"files"`
	// Env has NAME=VALUE for every process.
	Env     []string       `json:"env,omitempty"`
	Network policy.Network `json:"network"`
	Limits  policy.Limits  `json:"limits"`
	// Authority is the certificate, in PEM, that its sandbox trusts for the hosts of secrets.
	Authority string `json:"authority,omitempty"`
}
