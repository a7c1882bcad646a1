package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	maxMembers = 1 << 16

	// maxLinks is how many symlinks Linux follows in one path.
	maxLinks = 40

	// maxWindow bounds the memory that a zstd stream can ask for. It is zstd's own default.
	maxWindow = 128 << 20
)

const gzipMagic, zstdMagic = "\x1f\x8b\x08", "\x28\xb5\x2f\xfd"

// magicSize is how many bytes tell one compression from another.
const magicSize = 10

// isZstd allows for a first frame that is only to be skipped.
func isZstd(start []byte) bool {
	return bytes.HasPrefix(start, []byte(zstdMagic)) || len(start) >= 4 && start[0]&0xf0 == 0x50 && string(start[1:4]) == "\x2a\x4d\x18"
}

func isGzip(start []byte) bool { return bytes.HasPrefix(start, []byte(gzipMagic)) }

// unreadable names the other compressions that Docker loads. It takes magicSize bytes.
func unreadable(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		return "xz"
	case bytes.HasPrefix(start, []byte("BZh")) && bytes.HasSuffix(start, []byte("1AY&SY")):
		return "bzip2"
	}
	return ""
}

// decompress goes by the first bytes, as media types are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	switch start, _ := buffered.Peek(magicSize); {
	case unreadable(start) != "":
		return nil, fmt.Errorf("it is compressed with %s, and Redoubt reads only gzip and zstd", unreadable(start))
	case isGzip(start):
		return gzip.NewReader(buffered)
	case isZstd(start):
		d, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// An archive is a tar file of images, whose members are read in any order.
type archive struct {
	file    *os.File
	members map[string]member // by clean, absolute name
}

type member struct {
	offset, size int64
	link         string // the name of another
}

func openArchive(ctx context.Context, name string, c cache, p *progress) (*archive, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0) // A pipe may have no writer yet.
	if err != nil {
		return nil, err
	}
	start := make([]byte, magicSize)
	if _, err := f.ReadAt(start, 0); err != nil && err != io.EOF || isGzip(start) || isZstd(start) || unreadable(start) != "" {
		stream := f
		defer stream.Close()
		defer context.AfterFunc(ctx, func() { stream.Close() })() // A pipe may stay silent.
		p.begin("reading")
		if err = awaitWriter(ctx, stream); err == nil {
			f, err = spool(&meter{ctx: ctx, from: stream}, c)
		}
		if err != nil {
			return nil, fmt.Errorf("read the archive: %w", causeOf(ctx, err))
		}
	}
	a := &archive{f, map[string]member{}}
	if err := a.list(); err != nil {
		f.Close()
		return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
	}
	return a, nil
}

// awaitWriter waits for a file to be readable. A pipe that has had no writer is not, though
// a read would find it at its end.
func awaitWriter(ctx context.Context, f *os.File) error {
	const milliseconds = 100
	raw, err := f.SyscallConn()
	for ready := 0; err == nil && ready <= 0; {
		err = cmp.Or(ctx.Err(), raw.Control(func(fd uintptr) {
			ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds)
		}))
	}
	return err
}

// spool copies a stream that cannot seek to a file that has no name.
func spool(stream io.Reader, c cache) (*os.File, error) {
	plain, err := decompress(stream)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	f, err := os.CreateTemp(string(c), spoolPrefix)
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name()) // A prune may have been quicker.
	if _, err = io.Copy(f, plain); err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// list seeks past the members' contents.
func (a *archive) list() error {
	for reader := tar.NewReader(a.file); len(a.members) < maxMembers; {
		header, err := reader.Next()
		if err == io.EOF {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		name := path.Clean("/" + header.Name)
		switch {
		case header.Typeflag == tar.TypeReg:
			offset, err := a.file.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			a.members[name] = member{offset: offset, size: header.Size}
		case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
			a.members[name] = member{link: path.Join(path.Dir(name), header.Linkname)}
		case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
			a.members[name] = member{link: path.Clean("/" + header.Linkname)}
		}
	}
	return nil
}

// open follows links, as which Docker stores a layer that it has written before.
func (a *archive) open(name string) (*io.SectionReader, error) {
	at := name
	for range maxLinks {
		m, ok := a.members[at]
		if !ok {
			break
		} else if at = m.link; at == "" {
			return io.NewSectionReader(a.file, m.offset, m.size), nil
		}
	}
	return nil, fmt.Errorf("%s in the archive: %w", name[1:], fs.ErrNotExist)
}
