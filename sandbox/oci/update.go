package oci

import (
	"errors"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// ReadResources reads the JSON of linux.resources from a file, or for "-" from standard input.
func ReadResources(path string) (*specs.LinuxResources, error) { return bundle.ReadResources(path) }

// Update changes the limits that changes has, and keeps the others.
func (r *Runtime) Update(id string, changes *specs.LinuxResources) error {
	return r.with("update", id, func(c *state.Container) error {
		if c.AdHoc {
			return errors.New("it is a sandbox of `do`, whose limits cannot change")
		}
		return c.Change(func() error {
			return ask(c, func(client *boot.Client) error {
				usage, err := client.Usage(id)
				if err != nil {
					return err
				}
				wanted, err := bundle.Limit(usage.Resources, changes)
				if err == nil && c.Policy != nil {
					err = limits.Within(wanted, c.Policy.Limits)
				}
				if err != nil {
					return err
				}
				host := *changes
				if c.Cgroup == nil && c.Sandbox != "" {
					host.Memory = nil // The Sentry enforces it alone.
				}
				if !c.IgnoreCgroups {
					if err := c.Cgroup.Update(&host); err != nil {
						return err
					}
				}
				return client.Update(id, wanted)
			})
		})
	})
}

// ParseBytes reads a size such as 512m, or -1 for no limit.
func ParseBytes(text string) (int64, error) { return bundle.ParseBytes(text) }
