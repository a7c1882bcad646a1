package syscalls

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/loader"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func execCalls() []entry {
	return []entry{
		call3(unix.SYS_EXECVE, execve).partial("a 32-bit program returns ENOEXEC"),
		call5(unix.SYS_EXECVEAT, execveat).partial("a 32-bit program returns ENOEXEC; AT_EXECVE_CHECK returns EINVAL"),
	}
}

// stringList is execve's argv or envp.
type stringList loader.StringList

// execFlags is a set of unix.AT_EMPTY_PATH and unix.AT_SYMLINK_NOFOLLOW.
type execFlags uint32

func execve(t *kernel.Task, path guest.Path, argv stringList, envp loader.StringList) (int, error) {
	return execveat(t, unix.AT_FDCWD, path, argv, envp, 0)
}

func execveat(t *kernel.Task, dir vfs.FD, path guest.Path, argv stringList, envp loader.StringList, flags execFlags) (int, error) {
	if flags&^(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW) != 0 {
		return 0, unix.EINVAL
	}
	program, err := openProgram(t, dir, path, flags)
	if err != nil {
		return 0, err
	}
	defer program.File.Release()
	maxStack := t.Process().Limit(unix.RLIMIT_STACK).Cur
	if program.Args, program.Env, err = loader.ReadArguments(t, loader.StringList(argv), envp, maxStack); err != nil {
		return 0, err
	}
	image, err := loader.Load(t, program)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return 0, errno
	}
	if err != nil {
		return 0, err
	}
	return 0, t.Exec(image)
}

func openProgram(t *kernel.Task, dir vfs.FD, path guest.Path, flags execFlags) (p loader.Program, err error) {
	if p.Path, err = path.Load(t); err != nil {
		return p, err
	}
	at := vfs.Path{Name: p.Path, NoFollow: flags&unix.AT_SYMLINK_NOFOLLOW != 0, AllowEmpty: flags&unix.AT_EMPTY_PATH != 0}
	if at.Name == "" && !at.AllowEmpty {
		return p, unix.ENOENT
	}
	if dir != unix.AT_FDCWD && !strings.HasPrefix(at.Name, "/") {
		if at.From, err = t.Files().Location(dir); err != nil {
			return p, err
		}
		if p.PathCloses, err = t.Files().ClosesOnExec(dir); err != nil {
			return p, err
		}
		p.Path, p.Nameless = fmt.Sprintf("/dev/fd/%d", int(dir)), at.Name == ""
		if !p.Nameless {
			p.Path += "/" + at.Name
		}
	}
	p.File, err = t.FS().OpenExecutable(t, at)
	return p, err
}
