package sandbox

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxReadFile keeps a guest from filling its caller's memory with a file that is all holes.
const maxReadFile = 64 << 20

// OpenFile opens a regular file of the sandbox, as [os.OpenFile] would in a command: with the
// same user, working folder, umask and rules. A symlink leads only to the sandbox's own files.
//
// Errors are an [*fs.PathError], so [fs.ErrNotExist] and its like can be looked for.
func (s *Sandbox) OpenFile(name string, flag int, perm fs.FileMode) (*File, error) {
	const known = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREATE | os.O_EXCL | os.O_SYNC | os.O_TRUNC | syscall.O_NOFOLLOW
	f := &File{box: s, name: name}
	if flag&^known != 0 || strings.Contains(name, "\x00") {
		return nil, f.blame("open", syscall.EINVAL)
	}
	var err error
	if f.remote, err = s.inner.Monitor.Open(&s.inner.Process, name, vfs.OpenFlags(flag), vfs.Mode(perm.Perm())); err != nil {
		return nil, f.blame("open", err)
	}
	return f, nil
}

// ReadFile returns the contents of one of the sandbox's files, as [Sandbox.OpenFile] finds
// it. One of more than 64 MiB is [syscall.EFBIG].
func (s *Sandbox) ReadFile(name string) ([]byte, error) {
	f, err := s.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	data, err := io.ReadAll(bufio.NewReaderSize(io.LimitReader(f, maxReadFile+1), 64<<10))
	if len(data) > maxReadFile {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fmt.Errorf("%w; read it with OpenFile", syscall.EFBIG)}
	}
	return data, err
}

// WriteFile is [os.WriteFile] for one of the sandbox's files, as [Sandbox.OpenFile] finds it.
func (s *Sandbox) WriteFile(name string, data []byte, perm fs.FileMode) error {
	f, err := s.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Close())
}

// A File is open in a sandbox. It does not keep that alive.
type File struct {
	box    *Sandbox
	name   string
	remote *boot.File
	closed atomic.Bool
}

func (f *File) blame(op string, err error) error {
	if err == nil || err == io.EOF {
		return err
	} else if f.closed.Load() {
		err = fs.ErrClosed
	}
	return &fs.PathError{Op: op, Path: f.name, Err: f.box.explain(err)}
}

// Read implements [io.Reader].
func (f *File) Read(p []byte) (int, error) {
	n, err := f.remote.Read(p)
	return n, f.blame("read", err)
}

// Write implements [io.Writer].
func (f *File) Write(p []byte) (int, error) {
	n, err := f.remote.Write(p)
	return n, f.blame("write", err)
}

// Close implements [io.Closer].
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return f.blame("close", fs.ErrClosed)
	}
	_ = f.remote.Close() // It fails only if the sandbox has ended, after every write has arrived.
	return nil
}
