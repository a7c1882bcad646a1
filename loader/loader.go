// Package loader turns a file into a program that is ready to run: it follows
// #! lines, maps ELF segments and builds the first stack. It is not an API.
//
// The program is loaded into an address space of its own, so a failure at any
// point leaves the caller as it was. Each error wraps Linux's errno, and its
// text names the cause.
package loader

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Program is what to run.
type Program struct {
	// Path is opened, unless File is set. Either way it is the name that the
	// program knows itself by, and that a script's interpreter is given.
	Path string

	// File comes from vfs.Context.OpenExecutable. Load does not release it.
	File *vfs.File

	// PathCloses says that Path goes through a descriptor that closes on exec.
	PathCloses bool

	// Nameless says that Path ends in a descriptor's number, so that the task
	// is named after the ELF file instead.
	Nameless bool

	Args, Env []string
}

// An executable is an open ELF file.
type executable struct {
	file    *vfs.File
	backing platform.HostFD
	elf     *elfFile
}

// Load loads a program for t to execute.
func Load(t *kernel.Task, p Program) (*kernel.Image, error) {
	image, err := load(t, p)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Path, err)
	}
	return image, nil
}

func load(t *kernel.Task, p Program) (*kernel.Image, error) {
	if p.File == nil {
		file, err := t.FS().OpenExecutable(t, vfs.Path{Name: p.Path})
		if err != nil {
			return nil, err
		}
		defer file.Release()
		p.File = file
	}
	if len(p.Args) == 0 {
		p.Args = []string{""}
	}
	main, err := followScripts(t, &p, p.File, p.Path, 0)
	if err != nil {
		return nil, err
	}
	defer main.file.Release()
	if err := checkArguments(p, t.Process().Limit(unix.RLIMIT_STACK).Cur); err != nil {
		return nil, err
	}

	var interpreter *executable
	if name := main.elf.interpreter; name != "" {
		if interpreter, err = openInterpreter(t, name); err != nil {
			return nil, fmt.Errorf("its ELF interpreter %s: %w", name, err)
		}
		defer interpreter.file.Release()
	}

	access := main.file.Inode().Access()
	grant, err := main.file.Location().Grant(t)
	if err != nil {
		return nil, fmt.Errorf("its file capabilities: %w", err)
	}
	credentials, secure, err := t.Credentials().AfterExec(grant)
	if err != nil {
		return nil, refusal(unix.EPERM, "it needs a capability that is not in the bounding set")
	}
	image, err := buildImage(t, p, main, interpreter, startup{credentials: credentials, secure: secure})
	if err != nil {
		return nil, err
	}
	image.Unreadable = vfs.CheckAccess(t.Credentials(), access, vfs.MayRead) != nil
	image.Name = path.Base(p.Path)
	if p.Nameless {
		image.Name = main.file.Location().Name()
	}
	image.Path, image.Args = absolutePath(t, p), p.Args
	return image, nil
}

// absolutePath keeps the name of a symlink, since a program may act on it.
func absolutePath(t *kernel.Task, p Program) string {
	switch {
	case strings.HasPrefix(p.Path, "/dev/fd/"), strings.HasPrefix(p.Path, "/proc/"):
		return t.FS().PathOf(p.File.Location())
	case path.IsAbs(p.Path):
		return p.Path
	}
	return path.Join(t.FS().PathOf(t.FS().Cwd()), p.Path)
}

// followScripts returns, held, the ELF file that runs file, which is known as
// name. It rewrites p.Args for each script on the way.
func followScripts(t *kernel.Task, p *Program, file *vfs.File, name string, depth int) (*executable, error) {
	s, err := readHead(t, file)
	switch {
	case err != nil:
		return nil, err
	case !bytes.HasPrefix(s.head, []byte(scriptMagic)):
		return newExecutable(t, file, s)
	}
	words, err := parseScript(s.head)
	if err != nil {
		return nil, err
	}
	if p.PathCloses {
		return nil, refusal(unix.ENOENT, "it is a script, and its descriptor closes before its interpreter could open it")
	}
	p.Args = slices.Concat(words, []string{name}, p.Args[1:])

	// The quotes show a carriage return, the usual reason for a missing one.
	describe := func(err error) error { return fmt.Errorf("its #! interpreter %s: %w", strconv.Quote(words[0]), err) }
	next, err := t.FS().OpenExecutable(t, vfs.Path{Name: words[0]})
	if err != nil {
		return nil, describe(err)
	}
	defer next.Release()
	if depth == maxScriptDepth {
		return nil, refusal(unix.ELOOP, "too many scripts interpret one another")
	}
	e, err := followScripts(t, p, next, words[0], depth+1)
	if err != nil {
		return nil, describe(err)
	}
	return e, nil
}

func openInterpreter(t *kernel.Task, name string) (*executable, error) {
	file, err := t.FS().OpenExecutable(t, vfs.Path{Name: name})
	if err != nil {
		return nil, err
	}
	defer file.Release()
	file.AllowWrite()
	s, err := readHead(t, file)
	if err != nil {
		return nil, err
	}
	if len(s.head) < headerSize {
		return nil, refusal(unix.EIO, "the file is too short to be ELF")
	}
	e, err := newExecutable(t, file, s)
	if r, ok := err.(*refusalError); ok && r.errno == unix.ENOEXEC {
		r.errno = unix.ELIBBAD
	}
	return e, err
}

// newExecutable parses and holds file.
func newExecutable(t *kernel.Task, file *vfs.File, s source) (*executable, error) {
	elf, err := parseELF(s)
	if err != nil {
		return nil, err
	}
	backing, err := file.Backing(t, false)
	if err == unix.ENODEV {
		return nil, refusal(unix.ENOEXEC, "its filesystem cannot map files")
	}
	if err != nil {
		return nil, err
	}
	return &executable{file: file.Hold(), backing: backing, elf: elf}, nil
}

// readHead reads enough for a #! line, or for all of a usual ELF file's headers.
func readHead(t *kernel.Task, file *vfs.File) (source, error) {
	head := make([]byte, 1024)
	n, err := file.ReadAt(t, head, 0)
	return source{head: head[:n], file: fileReader{t, file}}, err
}

type fileReader struct {
	caller vfs.Caller
	file   *vfs.File
}

func (r fileReader) ReadAt(dst []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return r.file.ReadAt(r.caller, dst, offset)
}

// A refusalError gives people its cause, and the guest its errno.
type refusalError struct {
	errno unix.Errno
	cause string
}

func refusal(errno unix.Errno, cause string) error { return &refusalError{errno, cause} }

func (e *refusalError) Error() string { return fmt.Sprintf("%s (%v)", e.cause, e.errno) }
func (e *refusalError) Unwrap() error { return e.errno }
