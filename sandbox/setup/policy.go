package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/journal"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/reach"
)

// A Rule is a flag of `do` that a policy file could have too.
type Rule struct {
	Setting policy.Setting
	Value   string
}

// LoadPolicy reads the files of --policy in order, and puts rules on top. Relative
// paths start from dir, and are refused if that is empty.
func (f *Flags) LoadPolicy(dir string, rules []Rule) (*policy.Policy, error) {
	p, at := new(policy.Policy), policy.Origin{Home: os.Getenv("HOME"), Dir: dir}
	for _, path := range f.Policies {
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
	if f.AuditLog != "" {
		p.Files.Reserved = []string{f.AuditPath()}
	}
	if f.StateDir != "" {
		folder, _ := filepath.Abs(f.StateDir)
		p.Files.Reserved = append(p.Files.Reserved, folder)
	}
	return p, p.Check(os.Getenv)
}

// WritablePaths returns the host's paths that a guest can change.
func WritablePaths(files gofer.Config) (paths []string) {
	for _, export := range files.Exports {
		if !export.ReadOnly {
			paths = append(paths, export.HostPath)
		}
	}
	return paths
}

// GuardOwnFiles keeps a guest from choosing the rules of its next run, and from rewriting its record.
func (f *Flags) GuardOwnFiles(p *policy.Policy, writable []string) error {
	if len(f.Policies)+len(p.Files.Read)+len(p.Files.Write) == 0 && f.AuditLog == "" {
		return nil
	}
	w, err := reach.Survey(writable)
	if err != nil {
		return err
	}
	for _, path := range f.Policies {
		if err := w.Check(path); err != nil {
			return fmt.Errorf("policy %s: %w", path, err)
		}
	}
	if f.AuditLog != "" {
		if err := w.Check(f.AuditLog); err != nil {
			return fmt.Errorf("audit log %s: %w", f.AuditLog, err)
		}
	}
	for _, path := range slices.Concat(p.Files.Read, p.Files.Write) {
		if err := w.CheckLinks(path); err != nil {
			return fmt.Errorf("path %s: %w", path, err)
		}
	}
	return nil
}

// CheckStreams refuses a process whose streams would let it write to its policies or its audit log.
func CheckStreams(streams boot.Streams, policies []string, auditLog string) error {
	for _, path := range policies {
		if isWritableStream(path, streams) {
			return fmt.Errorf("policy %s: the guest could change it, as it is one of its streams", path)
		}
	}
	if auditLog != "" && isWritableStream(auditLog, streams) {
		return fmt.Errorf("audit log %s: the guest could add to it, as it is one of its streams; name a file of its own", auditLog)
	}
	return nil
}

// OpenAuditLog returns nil if none is kept. It comes after GuardOwnFiles, so that no
// guest's symlink is followed. It also checks the guest's streams, as those lead to files too.
func (f *Flags) OpenAuditLog(streams boot.Streams) (*os.File, error) {
	if err := CheckStreams(streams, f.Policies, f.AuditLog); err != nil || f.AuditLog == "" {
		return nil, err
	}
	file, err := journal.Open(f.AuditLog)
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return nil, fmt.Errorf("audit log %s: %w", f.AuditLog, err)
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

// PolicyPaths are those of --policy, made absolute.
func (f *Flags) PolicyPaths() (paths []string) {
	for _, path := range f.Policies {
		absolute, _ := filepath.Abs(path)
		paths = append(paths, cmp.Or(absolute, path))
	}
	return paths
}

// AuditPath is that of --audit-log, made absolute.
func (f *Flags) AuditPath() string {
	if f.AuditLog == "" {
		return ""
	}
	absolute, _ := filepath.Abs(f.AuditLog)
	return cmp.Or(absolute, f.AuditLog)
}
