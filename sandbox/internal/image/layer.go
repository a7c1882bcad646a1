package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"

	// aufsLinks is where old layers keep the targets of their hard links.
	aufsLinks = ".wh..wh.plnk"

	bufferSize = 128 << 10
)

// A layerError says which layer is at fault.
type layerError struct {
	index int
	layer layer
	err   error
}

func (e layerError) Error() string {
	if e.layer.path != "" {
		return fmt.Sprintf("layer %d (%s): %v", e.index+1, e.layer.path, e.err)
	}
	return fmt.Sprintf("layer %d (%.19v): %v", e.index+1, e.layer.digest, e.err)
}

func (e layerError) Unwrap() error { return e.err }

// An unpacker applies layers to a tree. The contents of their files wait in a staging
// folder, under numbers.
type unpacker struct {
	*tree
	staging *os.File
	staged  int
	buffer  []byte
}

func newUnpacker(staging *os.File) *unpacker {
	return &unpacker{tree: newTree(), staging: staging, buffer: make([]byte, bufferSize)}
}

// apply checks both of a layer's digests.
func (u *unpacker) apply(ctx context.Context, l layer, blob io.Reader) error {
	if l.path != "" {
		return u.applyBlob(ctx, l, blob)
	}
	digest, err := newVerifier(l.digest)
	if err != nil {
		return err
	}
	blob = io.TeeReader(blob, digest)
	err = u.applyBlob(ctx, l, blob)
	// Damage is the best explanation of whatever else went wrong.
	if _, err := io.Copy(io.Discard, blob); err != nil {
		return err
	} else if err := digest.check(); err != nil {
		return err
	}
	return err
}

func (u *unpacker) applyBlob(ctx context.Context, l layer, blob io.Reader) error {
	diffID, err := newVerifier(l.diffID)
	if err != nil {
		return err
	}
	plain, err := decompress(blob)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	stream := io.TeeReader(&meter{ctx: ctx, from: plain}, diffID)
	if err := u.applyTar(ctx, tar.NewReader(stream)); err != nil {
		return err
	} else if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	} else if err := diffID.check(); err != nil {
		return fmt.Errorf("by the diff ID in the configuration, %w", err)
	}
	return nil
}

func (u *unpacker) applyTar(ctx context.Context, files *tar.Reader) error {
	contents := &meter{ctx: ctx, from: files} // A sparse file's holes take no read of the layer.
	u.layer++
	defer delete(u.root.children, aufsLinks)
	for {
		header, err := files.Next()
		if err == io.EOF {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		} else if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		} else if err := u.applyEntry(header, contents); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

// splitName takes an absolute name to start at the image's root, for which base is empty.
func splitName(name string) (dir, base string, err error) {
	switch name = path.Clean(strings.TrimLeft(name, "/")); {
	case name == ".." || strings.HasPrefix(name, "../"):
		return "", "", errors.New("it leads out of the image")
	case name == ".":
		return "", "", nil
	}
	dir, base = path.Split(name)
	return dir, base, nil
}

func (u *unpacker) applyEntry(h *tar.Header, contents io.Reader) error {
	dir, name, err := splitName(h.Name)
	switch {
	case err != nil:
		return err
	case name == "" && h.Typeflag != tar.TypeDir:
		return errors.New("the root must be a folder")
	case name == "":
		// As under Docker, the root's mode and owner are not the image's to choose.
		u.root.mtime = h.ModTime
		return nil
	case name != opaque && strings.HasPrefix(name, whiteout):
		return u.applyWhiteout(dir, name[len(whiteout):])
	}
	at, err := u.walk(dir, &h.ModTime)
	if err != nil {
		return err
	} else if name == opaque {
		u.makeOpaque(at.node)
		return nil
	}
	n, err := u.nodeOf(h, contents)
	if err != nil {
		return err
	}
	return u.put(at, name, n)
}

func (u *unpacker) applyWhiteout(dir, name string) error {
	if name == "" || name == "." || name == ".." {
		return errors.New("the whiteout names no file in its folder")
	}
	at, err := u.walk(dir, nil)
	if err == nil {
		u.whiteOut(at.node, name)
	} else if err != unix.ENOENT && err != unix.ENOTDIR {
		return err
	}
	return nil
}

func (u *unpacker) nodeOf(h *tar.Header, contents io.Reader) (n *node, err error) {
	if h.Typeflag == tar.TypeLink {
		dir, name, err := splitName(h.Linkname)
		if err == nil {
			n, err = u.linkTarget(dir, name)
		}
		if err != nil {
			return nil, fmt.Errorf("hard link to %.200q: %w", h.Linkname, err)
		}
		return n, nil
	}
	if min(h.Uid, h.Gid) < 0 || max(h.Uid, h.Gid) >= math.MaxUint32 {
		return nil, fmt.Errorf("its owner %d:%d is out of range", h.Uid, h.Gid)
	}
	n = &node{Entry: inventory.Entry{Mode: uint32(h.Mode & 0o7777), UID: uint32(h.Uid), GID: uint32(h.Gid), Xattrs: xattrsOf(h)}, mtime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeDir:
		n.Mode, n.children = n.Mode|unix.S_IFDIR, map[string]link{}
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		n.Mode |= unix.S_IFREG
		err = u.stage(n, contents)
	case tar.TypeSymlink:
		if n.Mode, n.target = unix.S_IFLNK|0o777, strings.Clone(h.Linkname); n.target == "" || len(n.target) >= unix.PathMax {
			err = errors.New("the symlink's target is empty, or too long")
		}
	case tar.TypeFifo:
		n.Mode |= unix.S_IFIFO
	case tar.TypeChar:
		n.Mode, n.Major, n.Minor = n.Mode|unix.S_IFCHR, uint32(h.Devmajor), uint32(h.Devminor)
	case tar.TypeBlock:
		n.Mode, n.Major, n.Minor = n.Mode|unix.S_IFBLK, uint32(h.Devmajor), uint32(h.Devminor)
	default:
		err = fmt.Errorf("it has the unknown type %q", h.Typeflag)
	}
	return n, err
}

// xattrsOf keeps those that the gofer serves.
func xattrsOf(h *tar.Header) (xattrs map[string]string) {
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, "SCHILY.xattr."); ok && (gofer.ServesXattr(name) || name == auth.CapabilityAttribute) {
			if xattrs == nil {
				xattrs = map[string]string{}
			}
			xattrs[strings.Clone(name)] = strings.Clone(value)
		}
	}
	return xattrs
}
