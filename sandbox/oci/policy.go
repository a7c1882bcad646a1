package oci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/journal"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/reach"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// A Rule is a flag of `do` that a policy file could have too.
type Rule struct {
	Setting policy.Setting
	Value   string
}

// loadPolicy reads the files of --policy in order, and puts rules on top. Relative
// paths start from dir, and are refused if that is empty.
func (r *Runtime) loadPolicy(dir string, rules []Rule) (*policy.Policy, error) {
	p, at := new(policy.Policy), policy.Origin{Home: os.Getenv("HOME"), Dir: dir}
	for _, path := range r.Policies {
		file, err := policy.Load(path, at)
		if err != nil {
			return nil, err
		}
		p.Add(file)
	}
	for _, rule := range rules {
		if err := rule.Setting.Set(p, rule.Value, at); err != nil {
			return nil, fmt.Errorf("--%w", err)
		}
	}
	if r.AuditLog != "" {
		p.Files.Reserved = []string{r.auditPath()}
	}
	// Only a path that is added, or a bundle's, can be written.
	if r.StateDir != "" && (dir == "" || len(p.Files.Read)+len(p.Files.Write) > 0) {
		folder, _ := filepath.Abs(r.StateDir)
		p.Files.Reserved = append(p.Files.Reserved, folder)
	}
	return p, p.Check(os.Getenv)
}

// writablePaths returns the host's paths that a guest can change.
func writablePaths(files gofer.Config) (paths []string) {
	for _, export := range files.Exports {
		if !export.ReadOnly {
			paths = append(paths, export.HostPath)
		}
	}
	return paths
}

// guardOwnFiles keeps a guest from choosing the rules of its next run, and from rewriting its record.
func (r *Runtime) guardOwnFiles(p *policy.Policy, writable []string) error {
	if len(r.Policies)+len(p.Files.Read)+len(p.Files.Write) == 0 && r.AuditLog == "" {
		return nil
	}
	w, err := reach.Survey(writable)
	if err != nil {
		return err
	}
	for _, path := range r.Policies {
		if err := w.Check(path); err != nil {
			return fmt.Errorf("policy %s: %w", path, err)
		}
	}
	if r.AuditLog != "" {
		if err := w.Check(r.AuditLog); err != nil {
			return fmt.Errorf("audit log %s: %w", r.AuditLog, err)
		}
	}
	for _, path := range slices.Concat(p.Files.Read, p.Files.Write) {
		if err := w.CheckLinks(path); err != nil {
			return fmt.Errorf("path %s: %w", path, err)
		}
	}
	return nil
}

// openAuditLog returns nil if none is kept. It comes after guardOwnFiles, so that no
// guest's symlink is followed. It also checks the guest's streams, as those lead to files too.
func (r *Runtime) openAuditLog(streams boot.Streams) (*os.File, error) {
	for _, path := range r.Policies {
		if isWritableStream(path, streams) {
			return nil, fmt.Errorf("policy %s: the guest could change it, as it is one of its streams", path)
		}
	}
	if r.AuditLog == "" {
		return nil, nil
	} else if isWritableStream(r.AuditLog, streams) {
		return nil, fmt.Errorf("audit log %s: the guest could add to it, as it is one of its streams; name a file of its own", r.AuditLog)
	}
	file, err := journal.Open(r.AuditLog)
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, fmt.Errorf("audit log %s: %w", r.AuditLog, err)
	}
	return file, nil
}

func isWritableStream(path string, streams boot.Streams) bool {
	var file unix.Stat_t
	if unix.Stat(path, &file) != nil || file.Mode&unix.S_IFMT == unix.S_IFCHR && file.Rdev == unix.Mkdev(1, 3) {
		return false // Nothing in /dev/null can be changed.
	}
	return slices.ContainsFunc(slices.Concat(streams.Standard[:], streams.Extra), func(fd int) bool {
		var stream unix.Stat_t
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		return flags&unix.O_ACCMODE != unix.O_RDONLY && unix.Fstat(fd, &stream) == nil && stream.Dev == file.Dev && stream.Ino == file.Ino
	})
}

// withVariables returns env with each NAME=VALUE of changes in place of any other value.
func withVariables(env, changes []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(changes, func(change string) bool { return strings.HasPrefix(change, name+"=") })
	})
	return append(kept, changes...)
}

func (r *Runtime) policyPaths() (paths []string) {
	for _, path := range r.Policies {
		absolute, _ := filepath.Abs(path)
		paths = append(paths, cmp.Or(absolute, path))
	}
	return paths
}

// adoptPolicy changes the bundle as --policy says, and returns what to record of that.
func (c *creation) adoptPolicy() (*state.Policy, error) {
	b := c.bundle
	p, err := c.loadPolicy("", nil)
	if err != nil {
		return nil, err
	}
	if len(c.Policies) > 0 {
		if err := hostview.Restrict(&b.Config, &b.Files, p.Files); err != nil {
			return nil, err
		}
	}
	if err := c.guardOwnFiles(p, writablePaths(b.Files)); err != nil || len(c.Policies) == 0 {
		return nil, err
	}
	c.policy = p
	record := &state.Policy{Files: c.policyPaths(), Env: p.Environment(os.LookupEnv), Network: p.Network, Limits: p.Limits}
	b.Config.Process.Env = withVariables(b.Config.Process.Env, record.Env)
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
	if slices.Equal(theirs, r.policyPaths()) {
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
	if err == nil {
		err = cmp.Or(r.samePolicy(first), r.sameLog(first))
	}
	if err != nil {
		return fmt.Errorf("its pod's sandbox: %w", err)
	}
	return nil
}

// sameLog fails if this command names a log that a container does not keep.
func (r *Runtime) sameLog(c *state.Container) error {
	if r.AuditLog == "" || r.auditPath() == c.AuditLog {
		return nil
	}
	return fmt.Errorf("container %s was created with %s, and cannot be given another", c.ID, cmp.Or(c.AuditLog, "no audit log"))
}

func (r *Runtime) auditPath() string {
	if r.AuditLog == "" {
		return ""
	}
	absolute, _ := filepath.Abs(r.AuditLog)
	return cmp.Or(absolute, r.AuditLog)
}

// applyPolicy makes a new process of a container keep to the container's policy.
func (r *Runtime) applyPolicy(c *state.Container, process *boot.Process) error {
	if len(r.Policies) > 0 {
		if err := r.samePolicy(c); err != nil {
			return err
		}
	}
	if c.Policy != nil {
		process.Env = withVariables(process.Env, c.Policy.Env)
		if err := network.SetVariables(c.Policy.Network, process); err != nil {
			return err
		}
	}
	return r.sameLog(c)
}
