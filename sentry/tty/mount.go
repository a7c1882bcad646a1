package tty

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Type describes devpts to mount(2).
func Type(v *vfs.VFS) vfs.FilesystemType {
	var count atomic.Int32 // all that guests mount share one limit
	return vfs.FilesystemType{
		Name:  "devpts",
		Check: func(c vfs.Caller, o vfs.Option) error { return new(Options).apply(c, o) },
		New: func(c vfs.Caller, list vfs.Options) (vfs.Instance, error) {
			options := Options{Mode: 0o600, UID: auth.NoUID, GID: auth.NoGID}
			if err := options.apply(c, list...); err != nil {
				return vfs.Instance{}, err
			}
			fs := NewDevpts(v, options)
			fs.count = &count
			return vfs.Instance{Filesystem: fs, Owner: c.Credentials().UserNamespace}, nil
		},
	}
}

func (options *Options) apply(c vfs.Caller, list ...vfs.Option) (err error) {
	for _, o := range list {
		switch o.Key {
		case "mode":
			options.Mode, err = o.Mode()
		case "ptmxmode":
			options.PtmxMode, err = o.Mode()
		case "uid":
			options.UID, err = o.UID(c)
		case "gid":
			options.GID, err = o.GID(c)
		case "max":
			options.Max, err = o.Number(0)
		case "newinstance": // as every one is
		default:
			err = unix.EINVAL
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Options implements vfs.OptionLister.
func (fs *Devpts) Options() (list vfs.Options) {
	add := func(shown bool, key, format string, value uint32) {
		if shown {
			list = append(list, vfs.Option{Key: key, Value: fmt.Sprintf(format, value), HasValue: true})
		}
	}
	o := fs.options
	add(o.UID != auth.NoUID, "uid", "%d", uint32(o.UID))
	add(o.GID != auth.NoGID, "gid", "%d", uint32(o.GID))
	add(true, "mode", "%03o", uint32(o.Mode))
	add(true, "ptmxmode", "%03o", uint32(o.PtmxMode))
	add(o.Max != 0, "max", "%d", o.Max)
	return list
}
