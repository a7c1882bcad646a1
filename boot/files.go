package boot

import (
	"encoding/binary"
	"errors"
	"io"
	"path"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxTransfer bounds the bytes of one read or write.
const maxTransfer = 256 << 10

// A File is one of a container's regular files, and the channel that has it open. What
// the guest would get as an errno is a unix.Errno.
type File struct{ client *Client }

// Open makes the Client a File's. It opens name as a process would that had the folder,
// credentials and umask of as, but that is in no /proc.
func (c *Client) Open(id string, as *Process, name string, flags vfs.OpenFlags, mode vfs.Mode) (*File, error) {
	if !path.IsAbs(name) && name != "" {
		name = as.Dir + "/" + name
	}
	if _, err := c.callWith(opOpen, openBody{id, name, flags, mode, Process{Credentials: as.Credentials, Umask: as.Umask}}, nil); err != nil {
		return nil, err
	}
	return &File{c}, nil
}

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	reply, err := f.client.call(message{header: header{Op: opRead}, body: binary.AppendUvarint(nil, uint64(len(p)))})
	if err == nil && len(reply.body) == 0 {
		err = io.EOF
	}
	return copy(p, reply.body), err
}

// Write implements io.Writer.
func (f *File) Write(p []byte) (written int, err error) {
	for written < len(p) {
		part := p[written:min(len(p), written+maxTransfer)]
		reply, err := f.client.call(message{header: header{Op: opWrite}, body: part})
		if err != nil {
			return written, err
		}
		n, _ := binary.Uvarint(reply.body)
		if n == 0 || n > uint64(len(part)) {
			return written, io.ErrShortWrite
		}
		written += int(n)
	}
	return written, nil
}

// Close returns once the guest can tell, so that it may run a file that was written.
func (f *File) Close() error {
	defer f.client.Close()
	_, err := f.client.call(message{header: header{Op: opClose}})
	return err
}

// An openFile is the Sentry's side of a File.
type openFile struct {
	*vfs.File
	user caller
}

func (s *session) handleFile(request, reply *message) (err error) {
	switch f := s.file; {
	case request.Op == opOpen && f == nil:
		err = s.openFile(request)
	case request.Op == opOpen || f == nil:
		return errMalformed
	case request.Op == opRead:
		size, _ := binary.Uvarint(request.body)
		data, n := make([]byte, min(size, maxTransfer)), 0
		if n, err = f.Read(f.user, data); n > 0 {
			reply.body, err = data[:n], nil
		}
	case request.Op == opWrite:
		var n int
		if n, err = f.Write(f.user, request.body); n > 0 {
			reply.body, err = binary.AppendUvarint(nil, uint64(n)), nil
		}
	default:
		s.closeFile()
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok && errno <= unix.EHWPOISON {
		return &Failure{Text: errno.Error(), Status: uint8(errno), cause: causeErrno}
	}
	return err
}

func (s *session) openFile(request *message) error {
	body, err := decode[openBody](request)
	if err != nil {
		return err
	}
	c, err := s.find(body.ID)
	if err != nil {
		return err
	}
	context, user, err := c.visit(&body.As)
	if err != nil {
		return err
	}
	// Any other kind of file could wait for the guest, or act when it is opened.
	at := vfs.Path{Name: body.Path}
	if found, err := context.Resolve(user, at); err == nil && body.Flags&unix.O_EXCL == 0 {
		if err := checkRegular(found.Type()); err != nil {
			return err
		}
	}
	file, err := context.Open(user, at, body.Flags|unix.O_NONBLOCK|unix.O_NOCTTY|vfs.LargeFile, body.Mode)
	if err != nil {
		return err
	} else if err := checkRegular(file.Location().Type()); err != nil {
		file.Release()
		return err
	}
	s.file = &openFile{file, user}
	return nil
}

func checkRegular(kind vfs.Mode) error {
	if kind.IsDir() {
		return unix.EISDIR
	} else if !kind.IsRegular() {
		return errors.New("it is not a regular file")
	}
	return nil
}

// visit returns the container's files as a new process would find them.
func (c *container) visit(as *Process) (*vfs.Context, caller, error) {
	c.life.Lock()
	defer c.life.Unlock()
	if c.stopped {
		return nil, caller{}, c.notRunning()
	}
	creds, err := c.credentials(as.Credentials)
	context := vfs.NewContext(c.mounts.Root())
	context.SetUmask(as.Umask)
	return context, caller{creds}, err
}

func (s *session) closeFile() {
	if s.file != nil {
		s.file.Release()
		s.file = nil
	}
}
