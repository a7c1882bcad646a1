package study

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
)

// An output is a file for a result. It is opened before the work, so that a mistake in
// its name costs none, and keeps its old content until the new is whole.
type output struct {
	file  *os.File
	empty bool // it was made, and has not been filled
}

// openOutput takes standard output for an empty path, or "-".
func openOutput(path string) (*output, error) {
	if path == "" || path == "-" {
		return &output{file: os.Stdout}, nil
	}
	flags := os.O_WRONLY
	if !tracing.IsStream(path) {
		flags |= unix.O_NOFOLLOW // A guest may have left it.
	}
	file, err := os.OpenFile(path, flags, 0)
	made := errors.Is(err, fs.ErrNotExist)
	if made {
		file, err = os.OpenFile(path, flags|os.O_CREATE|os.O_EXCL, 0o666)
	}
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("%s is a symlink; name the file itself", path)
	} else if err != nil {
		return nil, err
	}
	return &output{file, made}, nil
}

// is reports whether path leads to the output.
func (o *output) is(path string) bool {
	mine, _ := o.file.Stat()
	other, err := os.Stat(path)
	return err == nil && other.Mode().IsRegular() && os.SameFile(mine, other)
}

func (o *output) fill(write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if info, err := o.file.Stat(); err == nil && info.Mode().IsRegular() && !tracing.IsStream(o.file.Name()) {
		// A lack of room shows here, on the filesystems that can tell, while the old content is whole.
		if err := unix.Fallocate(int(o.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(content.Len())); err == unix.ENOSPC || err == unix.EDQUOT {
			return &fs.PathError{Op: "write", Path: o.file.Name(), Err: err}
		} else if err := o.file.Truncate(0); err != nil {
			return err
		}
	}
	_, err := content.WriteTo(o.file)
	o.empty = o.empty && err != nil
	return err
}

func (o *output) close() {
	if o.file != os.Stdout {
		o.file.Close()
	}
	if o.empty {
		_ = os.Remove(o.file.Name()) // The error that left it empty is the one to report.
	}
}
