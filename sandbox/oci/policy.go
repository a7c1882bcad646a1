package oci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// adoptPolicy changes the bundle as --policy says, and returns what to record of that.
func (c *creation) adoptPolicy() (*state.Policy, error) {
	b := c.bundle
	p, err := c.LoadPolicy("", nil)
	if err != nil {
		return nil, err
	}
	if len(c.Policies) > 0 {
		if err := hostview.Restrict(&b.Config, &b.Files, p.Files); err != nil {
			return nil, err
		}
	}
	if err := c.GuardOwnFiles(p, setup.WritablePaths(b.Files)); err != nil || len(c.Policies) == 0 {
		return nil, err
	}
	c.policy = p
	record := &state.Policy{Files: c.PolicyPaths(), Env: p.Environment(os.LookupEnv), Network: p.Network, Limits: p.Limits}
	b.Config.Process.SetEnv(record.Env...)
	if c.IgnoreCgroups && (p.Limits.Memory > 0 || p.Limits.CPUs > 0) {
		return nil, errors.New("a policy's memory and cpus need a cgroup for a container, and --ignore-cgroups forbids one")
	}
	b.Spec.Linux.Resources = limits.Tighten(*cmp.Or(b.Spec.Linux.Resources, &specs.LinuxResources{}), b.Config.Resources, p.Limits)
	b.Config.Resources, err = bundle.Limit(boot.Resources{}, b.Spec.Linux.Resources)
	return record, err
}

// samePolicy fails unless a container was created under the files that this command names.
func (r *Runtime) samePolicy(c *state.Container) error {
	var theirs []string
	if c.Policy != nil {
		theirs = c.Policy.Files
	}
	if slices.Equal(theirs, r.PolicyPaths()) {
		return nil
	}
	return fmt.Errorf("container %s was created with %s, and its rules cannot change", c.ID, cmp.Or(strings.Join(theirs, " and "), "no policy"))
}

// checkPod keeps a container from joining a sandbox whose network has other rules, or is in another log.
func (r *Runtime) checkPod(sandbox string) error {
	if sandbox == "" {
		return nil
	}
	first, err := state.At(sandbox)
	if err == nil && first.AdHoc {
		err = fmt.Errorf("%s is a sandbox of `do`, which no container can join", first.ID)
	} else if err == nil {
		err = cmp.Or(r.samePolicy(first), r.sameLog(first))
	}
	if err != nil {
		return fmt.Errorf("its pod's sandbox: %w", err)
	}
	return nil
}

// sameLog fails if this command names a log that a container does not keep.
func (r *Runtime) sameLog(c *state.Container) error {
	if r.AuditLog == "" || r.AuditPath() == c.AuditLog {
		return nil
	}
	return fmt.Errorf("container %s was created with %s, and cannot be given another", c.ID, cmp.Or(c.AuditLog, "no audit log"))
}

// applyPolicy makes a new process of a container keep to the container's policy.
func (r *Runtime) applyPolicy(c *state.Container, process *boot.Process) error {
	if len(r.Policies) > 0 {
		if err := r.samePolicy(c); err != nil {
			return err
		}
	}
	if c.Policy != nil {
		process.SetEnv(c.Policy.Env...)
		if err := network.SetVariables(c.Policy.Network, process); err != nil {
			return err
		}
	}
	return r.sameLog(c)
}
