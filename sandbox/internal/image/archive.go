package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/klauspost/compress/zstd"
)

const (
	maxMembers = 1 << 16

	// maxLinks is how many symlinks Linux follows in one path.
	maxLinks = 40

	// maxWindow bounds the memory that a zstd stream can ask for. It is zstd's own default.
	maxWindow = 128 << 20
)

const gzipMagic, zstdMagic = "\x1f\x8b\x08", "\x28\xb5\x2f\xfd"

// isZstd allows for a first frame that is only to be skipped.
func isZstd(start []byte) bool {
	return bytes.HasPrefix(start, []byte(zstdMagic)) || len(start) >= 4 && start[0]&0xf0 == 0x50 && string(start[1:4]) == "\x2a\x4d\x18"
}

func isGzip(start []byte) bool { return bytes.HasPrefix(start, []byte(gzipMagic)) }

// decompress goes by the first bytes, as media types are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	switch start, _ := buffered.Peek(len(zstdMagic)); {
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
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	start := make([]byte, len(zstdMagic))
	if _, err := f.ReadAt(start, 0); err != nil && err != io.EOF || isGzip(start) || isZstd(start) {
		stream := f
		defer stream.Close()
		defer context.AfterFunc(ctx, func() { stream.Close() })() // A pipe may stay silent.
		p.begin("reading")
		if f, err = spool(&meter{ctx: ctx, from: stream}, c); err != nil {
			return nil, fmt.Errorf("read the archive: %w", err)
		}
	}
	a := &archive{f, map[string]member{}}
	if err := a.list(); err != nil {
		f.Close()
		return nil, fmt.Errorf("it is not a whole tar archive: %w", err)
	}
	return a, nil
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
