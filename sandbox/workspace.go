package sandbox

import (
	"cmp"
	"fmt"
	"io"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/workspace"
)

// A Workspace is the name of a set of changes to a folder, which are kept on disk until they
// are applied or discarded. They are the same that the redoubt command has.
//
// One sandbox at a time can use a workspace. Changes and Diff work while a [Sandbox] has it,
// and show it as it is at that moment. Apply and Discard then fail with [ErrInUse].
// A process of the guest's can change it until the sandbox has ended, so review it after Close.
type Workspace string

// A Change is a path at which a workspace differs from the host.
type Change struct {
	// Path starts from the workspace's folder.
	Path string

	// Kind is "added", "modified" or "deleted".
	Kind string

	// Held, unless it is empty, is why Apply holds it back, as it does a file that would later
	// run on the host. Conflict is why Apply refuses it. Both are for people.
	Held, Conflict string
}

// Changes lists the changes, a folder before its files.
func (w Workspace) Changes() (changes []Change, err error) {
	err = w.with(workspace.ToRead, func(open *workspace.Workspace) error {
		all, err := open.Changes()
		for _, c := range all {
			changes = append(changes, Change(c))
		}
		return err
	})
	return changes, err
}

// A Format is a way to print changes.
type Format int

// The formats, as `redoubt diff` has them.
const (
	Patch       Format = iota // for people, and for `git apply` if no file is binary
	BinaryPatch               // the same, with the contents of binary files
	Stat                      // a line for each change
	JSON
)

// DiffOptions say what [Workspace.Diff] prints.
type DiffOptions struct {
	Format Format

	// Paths choose the changes at and beneath them. None means all. A relative one starts from
	// Dir, if that is the absolute path of a folder in the workspace's, and otherwise from the workspace's.
	Paths []string
	Dir   string
}

// Diff prints the changes. What it prints is safe for a terminal.
func (w Workspace) Diff(out io.Writer, o DiffOptions) error {
	if o.Format < Patch || o.Format > JSON {
		return fmt.Errorf("there is no format %d", o.Format)
	}
	return w.with(workspace.ToRead, func(open *workspace.Workspace) error {
		return open.Diff(out, workspace.DiffOptions{
			Selection: workspace.Selection{Paths: o.Paths, Dir: o.Dir}, Stat: o.Format == Stat, JSON: o.Format == JSON, Binary: o.Format == BinaryPatch,
		})
	})
}

// ApplyOptions say what [Workspace.Apply] carries to the host.
type ApplyOptions struct {
	// Paths and Dir are as in [DiffOptions].
	Paths []string
	Dir   string

	// WithHeld also applies what is held back. Force also overwrites what the host has changed meanwhile.
	WithHeld, Force bool

	// Messages, if not nil, is told what was done, in lines for people.
	Messages io.Writer
}

// Apply makes the changes in the real folder, and they then leave the workspace. Those that
// it holds back or refuses stay there. If it refuses any, it applies the rest and returns
// [ErrConflict]. After any other failure it can be called again.
func (w Workspace) Apply(o ApplyOptions) error {
	return w.with(workspace.ToWrite, func(open *workspace.Workspace) error {
		options := workspace.ApplyOptions{Selection: workspace.Selection{Paths: o.Paths, Dir: o.Dir}, WithHeld: o.WithHeld, Force: o.Force}
		refused, err := open.Apply(cmp.Or(o.Messages, io.Discard), options)
		if refused && err == nil {
			return fmt.Errorf("workspace %s: %w", w, ErrConflict)
		}
		return err
	})
}

// Discard removes the workspace and its changes.
func (w Workspace) Discard() error { return classify(workspace.Discard(string(w))) }

func (w Workspace) with(access workspace.Access, use func(*workspace.Workspace) error) error {
	open, err := workspace.Open(string(w), access)
	if err != nil {
		return classify(err)
	}
	defer open.Close()
	return use(open)
}
