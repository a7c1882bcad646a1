package oci

import (
	"errors"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// An Event is a line of `events`, in the form that runsc and runc share.
type Event struct {
	Type string `json:"type"` // "stats" or "oom"
	ID   string `json:"id"`
	Data *Stats `json:"data,omitempty"`
}

// Stats is what a container uses, by its Sentry's count.
type Stats struct {
	CPU struct {
		Usage struct {
			Total  int64 `json:"total"`
			Kernel int64 `json:"kernel"`
			User   int64 `json:"user"`
		} `json:"usage"`
	} `json:"cpu"`
	Memory struct {
		Usage struct {
			Limit    int64 `json:"limit"`
			Usage    int64 `json:"usage"`
			Failures int64 `json:"failcnt"`
		} `json:"usage"`
	} `json:"memory"`
	Tasks struct {
		Current int64 `json:"current"`
		Limit   int64 `json:"limit,omitempty"`
	} `json:"pids"`
	Interfaces []boot.InterfaceUsage `json:"network_interfaces"`
}

func statsOf(u boot.Usage) *Stats {
	s := &Stats{Interfaces: u.Interfaces}
	cpu, memory := &s.CPU.Usage, &s.Memory.Usage
	cpu.Total, cpu.Kernel, cpu.User = u.UserCPU+u.SystemCPU, u.SystemCPU, u.UserCPU
	memory.Limit, memory.Usage, memory.Failures = u.Resources.Memory, u.Memory, u.OOMKills
	s.Tasks.Current, s.Tasks.Limit = u.Tasks, u.Resources.Tasks
	return s
}

// Events reports a container's use at once, and then at each interval until it stops,
// with any kills for want of memory. An interval of 0 reports only once.
func (r *Runtime) Events(id string, interval time.Duration, report func(Event) error) error {
	return r.with("events of", id, func(c *state.Container) error {
		var last *boot.Usage
		err := ask(c, func(client *boot.Client) error {
			for {
				usage, err := client.Usage(id)
				if err != nil {
					return err
				}
				// The host's cgroup may act before the Sentry does.
				kills, _ := c.Cgroup.OOMKills()
				usage.OOMKills = max(usage.OOMKills, int64(kills))
				if last != nil && usage.OOMKills > last.OOMKills {
					if err := report(Event{Type: "oom", ID: id}); err != nil {
						return err
					}
				}
				last = &usage
				if err := report(Event{"stats", id, statsOf(usage)}); err != nil || interval == 0 || c.Life.EndsWithin(interval) {
					return err
				}
			}
		})
		if last != nil && errors.Is(err, boot.ErrNotRunning) {
			return nil
		}
		return err
	})
}
