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
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// StandardPath is searched if the environment has no PATH.
const StandardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// maxAccounts bounds what is read of the guest's /etc/passwd.
const maxAccounts = 256 << 10

// blame returns a failure to start that a shell would blame on the program.
func blame(err error, status uint8) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return err // That is the sandbox's fault.
	}
	return &Failure{Text: err.Error(), Status: status}
}

func lookup(env []string, name string) (value string, set bool) {
	if i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") }); i >= 0 {
		return env[i][len(name)+1:], true
	}
	return "", false
}

// home finds the user's home folder in the guest's /etc/passwd, as runc does.
func home(c vfs.Caller, context *vfs.Context, user auth.UID) string {
	var text []byte
	if file, err := context.Open(c, vfs.Path{Name: "/etc/passwd"}, unix.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		text = make([]byte, maxAccounts)
		n, _ := file.Read(c, text)
		text = text[:max(n, 0)]
		file.Release()
	}
	uid := strconv.FormatUint(uint64(user), 10)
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
			return nil, blame(err, statusCannotRun)
		}
		return image, nil
	}
	if refused != nil {
		return nil, blame(refused, statusCannotRun)
	}
	return nil, blame(missing, StatusNotFound)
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
