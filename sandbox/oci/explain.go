package oci

import (
	"cmp"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/exposure"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// ExplainBundle reports what a container would be given.
func (r *Runtime) ExplainBundle(dir string) (*exposure.Report, error) {
	files, err := r.FileOptions()
	if err != nil {
		return nil, err
	}
	c := &creation{Runtime: r}
	if c.bundle, err = bundle.Load(dir, files); err != nil {
		return nil, err
	}
	if _, err := c.adoptPolicy(); err != nil {
		return nil, err
	}
	return exposure.Explain(exposure.Sandbox{
		Guest: c.bundle.Config, Files: c.bundle.Files, Policy: cmp.Or(c.policy, new(policy.Policy)),
		OpenNetwork: c.policy == nil && r.NetworkMode() != network.None,
	}), nil
}
