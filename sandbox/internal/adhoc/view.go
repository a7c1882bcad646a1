package adhoc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// A RuleError is a policy that cannot be read, or makes no sense.
type RuleError struct{ error }

// Unwrap returns the cause.
func (e RuleError) Unwrap() error { return e.error }

// Describe works out what `do` would give a program in the current folder. It leaves
// the rules for hosts as they stand, and so needs no secret's value.
func Describe(flags *setup.Flags) (*monitor.Container, *policy.Policy, error) {
	s := &Sandbox{flags: flags}
	c, err := s.describeFiles(context.Background(), nil)
	return c, s.policy, err
}

// describe works out what the guest gets.
func (s *Sandbox) describe(ctx context.Context, progress io.Writer) (*monitor.Container, error) {
	c, err := s.describeFiles(ctx, progress)
	if err != nil {
		return nil, err
	}
	return c, s.fence(c)
}

func (s *Sandbox) describeFiles(ctx context.Context, progress io.Writer) (*monitor.Container, error) {
	dir, err := realFolder(s.options.Dir)
	if err != nil {
		return nil, err
	}
	p, err := s.flags.LoadPolicy(dir, s.options.Rules)
	if err != nil {
		return nil, RuleError{err}
	}
	s.policy, p.Files.Reserved = p, append(p.Files.Reserved, s.reservedOutputs()...)
	if s.view, err = s.makeView(ctx, dir, progress); err != nil {
		return nil, err
	}
	c := &monitor.Container{Guest: s.view.Config, Files: s.view.Files}
	writable := setup.WritablePaths(c.Files)
	if s.options.Workspace != "" {
		writable = append(writable, dir) // by way of apply
	}
	if err := s.flags.GuardOwnFiles(p, writable); err != nil {
		return nil, RuleError{err}
	}
	c.Guest.Process.SetEnv(p.Environment(os.LookupEnv)...)
	c.Guest.Resources, c.Timeout, c.Guest.Process.Idle = limits.Resources(p.Limits), p.Limits.Timeout, s.options.Idle
	return c, nil
}

// realFolder returns a folder's path without symlinks. An empty one is the current folder.
func realFolder(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		current, err := unix.Getwd()
		if err != nil {
			return "", fmt.Errorf("find the current folder: %w; change to one that exists", err)
		} else if dir == "" {
			return current, nil
		}
		dir = current + "/" + dir
	}
	real, err := filepath.EvalSymlinks(dir + "/.")
	if err != nil {
		return "", fmt.Errorf("the sandbox's folder %s: %w", dir, err)
	}
	return real, nil
}

func (s *Sandbox) makeView(ctx context.Context, dir string, progress io.Writer) (*hostview.View, error) {
	o := &s.options
	if o.Image == "" && (o.Pull != "" || o.Entrypoint != nil || o.User != "") {
		return nil, errors.New("--pull, --entrypoint and --user need --image")
	} else if o.Image == "" {
		return hostview.New(o.Args, dir, s.policy.Files)
	}
	root, err := image.Open(ctx, o.Image, image.Options{Pull: o.Pull, Progress: progress, Dir: dir})
	if err != nil {
		return nil, err
	}
	s.held = append(s.held, func() { _ = root.Close() })
	return hostview.FromImage(root, hostview.ImageRequest{Args: o.Args, Entrypoint: o.Entrypoint, User: o.User, Idle: o.Idle}, dir, s.policy.Files)
}

// reservedOutputs has the paths of the trace and the report, but for devices and descriptors.
func (s *Sandbox) reservedOutputs() (paths []string) {
	for _, name := range []string{strings.ReplaceAll(s.flags.Trace, "%ID%", s.label()), s.options.Report} {
		if path, err := filepath.Abs(name); name != "" && err == nil && !tracing.IsStream(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Explain adds to the failure to start a program, if the host has it and the guest does not.
func (s *Sandbox) Explain(err error, args []string) error {
	if boot.ProgramStatus(err) != boot.StatusNotFound || s.options.Image != "" {
		return err
	}
	path, missing := exec.LookPath(args[0])
	if missing != nil {
		return err
	}
	path, _ = filepath.Abs(path)
	if target, _ := filepath.EvalSymlinks(path); !s.view.Shows(path) || !s.view.Shows(target) {
		return fmt.Errorf("%w; the host has it at %s, but the sandbox sees only the system's folders and the current one; add others with --read", err, cmp.Or(target, path))
	}
	return err
}
