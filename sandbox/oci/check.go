package oci

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/exposure"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// ExplainDo reports what `do` would expose from the current folder. It fails where `do` would refuse its files.
func (r *Runtime) ExplainDo() (*exposure.Report, error) {
	dir, _ := unix.Getwd() // The view explains a failure.
	p, err := r.loadPolicy(dir, nil)
	if err != nil {
		return nil, err
	}
	// The rules for hosts are told as they stand, so no secret's value is needed.
	offline := *p
	offline.Network = policy.Network{}
	_, c, err := r.describeDo(DoOptions{}, &offline)
	if err != nil {
		return nil, err
	}
	return exposure.Explain(exposure.Sandbox{Guest: c.Guest, Files: c.Files, Policy: p}), nil
}

// ExplainBundle is ExplainDo for a container.
func (r *Runtime) ExplainBundle(dir string) (*exposure.Report, error) {
	files, err := r.fileOptions()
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
		OpenNetwork: c.policy == nil && r.network() != network.None,
	}), nil
}

// A Report is what ExplainDo and ExplainBundle return.
type Report = exposure.Report
