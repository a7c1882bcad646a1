package tmpfs

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// unlimited is the quota that size=0 or nr_inodes=0 asks for.
const unlimited = 1 << 40

// Type describes tmpfs to mount(2). Whatever their options, all filesystems that
// guests mount hold together no more than one does by default.
func Type(v *vfs.VFS, store *Store) vfs.FilesystemType {
	var pages, inodes quota
	pages.limit.Store(store.hostPages / 2)
	inodes.limit.Store(store.hostPages / 2 * inodeCost)
	return vfs.FilesystemType{
		Name:  "tmpfs",
		Check: func(c vfs.Caller, o vfs.Option) error { return (&Options{Store: store}).apply(c, o) },
		New: func(c vfs.Caller, list vfs.Options) (vfs.Instance, error) {
			creds := c.Credentials()
			options := Options{Mode: 0o1777, UID: creds.FSUID, GID: creds.FSGID, Store: store}
			if err := options.apply(c, list...); err != nil {
				return vfs.Instance{}, err
			}
			fs := New(v, options)
			fs.pages.shared, fs.inodes.shared = &pages, &inodes
			return vfs.Instance{Filesystem: fs, Owner: creds.UserNamespace}, nil
		},
	}
}

func (options *Options) apply(c vfs.Caller, list ...vfs.Option) (err error) {
	for _, o := range list {
		switch o.Key {
		case "mode":
			options.Mode, err = o.Mode()
		case "uid":
			options.UID, err = o.UID(c)
		case "gid":
			options.GID, err = o.GID(c)
		case "size":
			if share, ok := strings.CutSuffix(o.Value, "%"); ok {
				options.Size, err = parseAmount(share, options.Store.hostPages*pageSize/100, unlimited*pageSize)
			} else {
				options.Size, err = parseAmount(o.Value, 1, unlimited*pageSize)
			}
		case "nr_blocks":
			options.Size, err = parseAmount(o.Value, pageSize, unlimited*pageSize)
		case "nr_inodes":
			options.Inodes, err = parseAmount(o.Value, 1, unlimited)
		case "inode32", "inode64": // numbers start at 1 either way
		default:
			if o != (vfs.Option{Key: "huge", Value: "never", HasValue: true}) {
				err = unix.EINVAL
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseAmount reads a number of units, which may end in k, m, g, t, p or e. Zero
// stands for most.
func parseAmount(text string, unit, most int64) (int64, error) {
	scale := 1.0
	if n := len(text) - 1; n > 0 && !strings.HasPrefix(text, "0x") {
		if i := strings.IndexByte("kmgtpe", text[n]|0x20); i >= 0 {
			text, scale = text[:n], math.Pow(1024, float64(i+1))
		}
	}
	n, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return 0, unix.EINVAL
	}
	if amount := float64(n) * scale * float64(unit); n != 0 && amount < float64(most) {
		return int64(amount), nil
	}
	return most, nil
}

// Options implements vfs.OptionLister. Like Linux, it leaves out the defaults.
func (fs *Filesystem) Options() (list vfs.Options) {
	add := func(differs bool, key, format string, value int64) {
		if differs {
			list = append(list, vfs.Option{Key: key, Value: fmt.Sprintf(format, value), HasValue: true})
		}
	}
	pages, inodes, half := fs.pages.limit.Load(), fs.inodes.limit.Load()/inodeCost, fs.store.hostPages/2
	add(pages != half, "size", "%dk", pages%unlimited*(pageSize>>10))
	add(inodes != half, "nr_inodes", "%d", inodes%unlimited)
	add(fs.top.Mode != 0o1777, "mode", "%03o", int64(fs.top.Mode))
	add(fs.top.UID != 0, "uid", "%d", int64(fs.top.UID))
	add(fs.top.GID != 0, "gid", "%d", int64(fs.top.GID))
	return list
}

// Reconfigure implements vfs.Reconfigurer. Only the limits can change, and not to
// less than is in use.
func (fs *Filesystem) Reconfigure(c vfs.Caller, list vfs.Options) error {
	options := Options{Store: fs.store}
	if err := options.apply(c, list...); err != nil {
		return err
	}
	if options.Size > 0 && pagesIn(options.Size) < fs.pages.used.Load() || options.Inodes > 0 && options.Inodes*inodeCost < fs.inodes.used.Load() {
		return unix.EINVAL
	}
	fs.setLimits(options)
	return nil
}

// Unmounted implements vfs.Unmounter: it removes every file.
func (fs *Filesystem) Unmounted() {
	for pending := []*directory{fs.root}; len(pending) > 0; pending = pending[1:] {
		d := pending[0]
		d.entriesMu.Lock()
		entries := d.entries
		d.entries = nil
		d.entriesMu.Unlock()
		for _, child := range entries {
			if sub, ok := child.(*directory); ok {
				pending = append(pending, sub)
			}
			child.node().DropLink()
		}
	}
}
