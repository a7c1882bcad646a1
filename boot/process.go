package boot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/loader"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/hostfile"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// StandardPath is searched if the environment has no PATH.
const StandardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// maxAccounts bounds what is read of the guest's /etc/passwd.
const maxAccounts = 256 << 10

// A programError is a failure to start that a shell would blame on the program.
type programError struct {
	error
	status uint8
}

// spawn starts the first process.
func (s *sentry) spawn() error {
	spec := &s.config.Process
	context := s.tree.context.Clone()
	context.SetUmask(spec.Umask)
	dir, err := s.tree.resolve(spec.Dir)
	if err == nil {
		err = context.Chdir(s.tree.root, dir)
	}
	if err != nil {
		return fmt.Errorf("working directory %s: %w", spec.Dir, err)
	}
	files, err := s.openStreams()
	if err != nil {
		return err
	}
	limits := kernel.DefaultLimits()
	for resource, limit := range spec.Limits {
		limits[resource] = limit
	}
	env := spec.Env
	if _, set := lookup(env, "HOME"); !set {
		env = append(env, "HOME="+s.home())
	}
	s.first, err = s.kernel.Spawn(kernel.ProcessSpec{
		Credentials: &spec.Credentials, FS: context, Files: files, Limits: limits, Unprotected: !spec.Init,
		Load: func(t *kernel.Task) (*kernel.Image, error) {
			if s.console != nil {
				s.console.master.Control(t.Process())
			}
			return load(t, spec.Args, env)
		},
	})
	return err
}

func (s *sentry) openStreams() (*vfs.FDTable, error) {
	var terminal *vfs.File
	if s.config.Terminal != nil {
		var err error
		if terminal, err = s.openConsole(); err != nil {
			return nil, fmt.Errorf("make a terminal in /dev/pts: %w", err)
		}
		defer terminal.Release()
	}
	files, owner := vfs.NewFDTable(), caller{&s.config.Process.Credentials}
	for stream := range vfs.FD(3) {
		var file *vfs.File
		var err error
		if terminal != nil && s.config.Terminal.Streams[stream] {
			file = terminal.Hold()
		} else {
			file, err = hostfile.New(s.tree.vfs, owner, StdioFD+platform.HostFD(stream))
		}
		if err == nil {
			err = files.InstallAt(stream, file, false)
		}
		if err != nil {
			return nil, fmt.Errorf("standard stream %d: %w", stream, err)
		}
	}
	return files, nil
}

func lookup(env []string, name string) (value string, set bool) {
	if i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }); i >= 0 {
		return env[i][len(name)+1:], true
	}
	return "", false
}

// home finds the user's home folder in the guest's /etc/passwd, as runc does.
func (s *sentry) home() string {
	var text []byte
	if file, err := s.tree.context.Open(s.tree.root, vfs.Path{Name: "/etc/passwd"}, unix.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		text = make([]byte, maxAccounts)
		n, _ := file.Read(s.tree.root, text)
		text = text[:n]
		file.Release()
	}
	uid := strconv.FormatUint(uint64(s.config.Process.Credentials.RealUID), 10)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid && !strings.Contains(fields[5], "\x00") {
			return fields[5]
		}
	}
	return "/"
}

// load finds the program as execvp does, but hands no file to a shell.
func load(t *kernel.Task, args, env []string) (*kernel.Image, error) {
	name := args[0]
	candidates := []string{name}
	search, set := lookup(env, "PATH")
	if !set {
		search = StandardPath
	}
	missing := fmt.Errorf("%s: %w", name, unix.ENOENT)
	if name == "" {
		missing = errors.New("the program's name is empty")
	} else if !strings.Contains(name, "/") {
		candidates, missing = nil, fmt.Errorf("%s: command not found in %s", name, search)
		for folder := range strings.SplitSeq(search, ":") {
			candidates = append(candidates, strings.TrimSuffix(cmp.Or(folder, "."), "/")+"/"+name)
		}
	}

	var refused error
	for _, candidate := range candidates {
		file, err := t.FS().OpenExecutable(t, vfs.Path{Name: candidate})
		if err == unix.ENOENT || err == unix.ENOTDIR {
			continue
		}
		if err != nil {
			if _, unseen := t.FS().Resolve(t, vfs.Path{Name: candidate}); unseen == nil || candidate == name {
				refused = cmp.Or(refused, fmt.Errorf("%s: %w", candidate, explainRefusal(t, candidate, err)))
			}
			continue
		}
		defer file.Release()
		image, err := loader.Load(t, loader.Program{Path: candidate, File: file, Args: args, Env: env})
		if err != nil {
			return nil, &programError{err, statusCannotRun}
		}
		return image, nil
	}
	if refused != nil {
		return nil, &programError{refused, statusCannotRun}
	}
	return nil, &programError{missing, StatusNotFound}
}

// explainRefusal tells apart the many reasons for which execve fails with EACCES.
func explainRefusal(t *kernel.Task, name string, err error) error {
	at, unseen := t.FS().Resolve(t, vfs.Path{Name: name})
	switch {
	case err != unix.EACCES || unseen != nil:
		return err
	case at.Type().IsDir():
		return unix.EISDIR
	case !at.Type().IsRegular():
		return fmt.Errorf("%w: it is not a regular file", err)
	case at.MountFlags().Has(vfs.NoExec):
		return fmt.Errorf("%w: its mount is noexec", err)
	case at.Inode().Access().Mode&0o111 == 0:
		return fmt.Errorf("%w: it is not executable; use chmod +x", err)
	}
	return err
}
