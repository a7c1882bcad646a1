// Package exposure explains what a sandbox would be given, and what in that is
// unwise. It is not an API.
package exposure

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// Version is that of a Report's JSON.
const Version = 1

// A Sandbox is what a Report is about.
type Sandbox struct {
	Guest  boot.Container
	Files  gofer.Config
	Policy *policy.Policy

	// OpenNetwork says that no rules for hosts apply.
	OpenNetwork bool
}

// A Report has no variable's value.
type Report struct {
	Version  int       `json:"version"`
	Files    []Share   `json:"files"`
	Hide     []string  `json:"hide"`
	Network  Network   `json:"network"`
	Env      []string  `json:"env"`
	Limits   Limits    `json:"limits"`
	Warnings []Warning `json:"warnings"`
}

// A Share is a host path that the guest sees.
type Share struct {
	Host   string `json:"host"`
	Guest  string `json:"guest"`
	Access Access `json:"access"`
}

// Access is what becomes of a write.
type Access string

// The kinds of access.
const (
	Read    Access = "read"
	Write   Access = "write"
	Discard Access = "discard"
)

// Network has rules as their flags take them.
type Network struct {
	Open    bool     `json:"open"`
	Allow   []string `json:"allow"`
	Pins    []string `json:"pins"`
	Publish []string `json:"publish"`
	Secrets []string `json:"secrets"`
}

// Limits are in bytes and seconds. One that is not set is left out.
type Limits struct {
	Memory  policy.Bytes `json:"memory,omitempty"`
	CPUs    float64      `json:"cpus,omitempty"`
	Tasks   int64        `json:"pids,omitempty"`
	Timeout float64      `json:"timeout,omitempty"`
}

// Explain looks at the host's files, and changes none.
func Explain(s Sandbox) *Report {
	p, resources := s.Policy, s.Guest.Resources
	r := &Report{
		Version: Version, Files: []Share{}, Hide: texts(p.Files.Hide), Env: []string{}, Warnings: []Warning{},
		Network: Network{s.OpenNetwork, texts(p.Network.Allow), texts(p.Network.Pins), texts(p.Network.Publish), texts(p.Network.Secrets)},
		Limits: Limits{
			policy.Bytes(resources.Memory), float64(resources.CPUQuota) / float64(max(resources.CPUPeriod, 1)), resources.Tasks, p.Limits.Timeout.Seconds(),
		},
	}
	mounts := append([]boot.Mount{s.Guest.Root}, s.Guest.Mounts...)
	if s.Guest.Workspace != nil {
		mounts = append(mounts, *s.Guest.Workspace)
	}
	mounts = append(mounts, s.Guest.Added...)
	home := realPath(os.Getenv("HOME"))
	for _, m := range mounts {
		if m.Kind != boot.Bind {
			continue
		}
		// A mount's own flags are the Sentry's to enforce, and the export's the gofer's.
		export, access := s.Files.Exports[m.Export], Write
		if export.ReadOnly && m.ThrowAway && !m.ReadOnly {
			access = Discard
		} else if export.ReadOnly {
			access = Read
		}
		r.Files = append(r.Files, Share{export.HostPath, m.Path, access})
		r.checkBreadth(export, home)
		r.checkContents(export, home, m.Path == "/", s.Files.HostSockets&gofer.OpenSockets != 0)
	}
	r.checkEnvironment(s.Guest.Process.Env, p.Network.Secrets)
	r.checkNetwork(&p.Network)
	return r
}

func texts[T fmt.Stringer](rules []T) []string {
	all := []string{}
	for _, rule := range rules {
		all = append(all, rule.String())
	}
	return all
}

// Print writes the report for people.
func (r *Report) Print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label string, items ...string) {
		if len(items) > 0 {
			fmt.Fprintf(table, "%s\t%s\n", label, escape.Line(strings.Join(items, ", ")))
		}
	}
	for _, kind := range []struct {
		access Access
		label  string
	}{{Write, "Writes to the host"}, {Read, "Reads"}, {Discard, "Reads; writes are thrown away"}} {
		var paths []string
		for _, share := range r.Files {
			if share.Access == kind.access && share.Guest == share.Host {
				paths = append(paths, share.Host)
			} else if share.Access == kind.access {
				paths = append(paths, share.Host+" (at "+share.Guest+")")
			}
		}
		row(kind.label, paths...)
	}
	row("Hidden by rule", r.Hide...)
	switch n := r.Network; {
	case n.Open:
		row("Connects to", "any host that its network reaches")
	case len(n.Allow)+len(n.Secrets) == 0:
		row("Connects to", "nothing")
	}
	row("Connects to", r.Network.Allow...)
	row("Connects with a secret", r.Network.Secrets...)
	row("Pinned names", r.Network.Pins...)
	row("Published ports", r.Network.Publish...)
	row("Variables", r.Env...)
	row("Limits", r.Limits.texts()...)
	if err := table.Flush(); err != nil {
		return err
	}
	for _, w := range r.Warnings {
		if _, err := fmt.Fprintf(out, "warning: %s: %s\n", w.Kind, escape.Line(w.Text)); err != nil {
			return err
		}
	}
	return nil
}

func (l Limits) texts() (all []string) {
	if l.Memory > 0 {
		all = append(all, "memory "+l.Memory.String())
	}
	if l.CPUs > 0 {
		all = append(all, fmt.Sprint("cpus ", l.CPUs))
	}
	if l.Tasks > 0 {
		all = append(all, fmt.Sprint("pids ", l.Tasks))
	}
	if l.Timeout > 0 {
		all = append(all, fmt.Sprint("timeout ", time.Duration(l.Timeout*float64(time.Second))))
	}
	if all == nil {
		return []string{"none"}
	}
	return all
}
