package syscalls

import (
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/loader"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func (d *Decoder) descriptor(fd vfs.FD) {
	if d.dir, d.afterDir = fd, d.index+1; fd == unix.AT_FDCWD {
		d.add("AT_FDCWD")
	} else {
		d.number(int64(fd))
	}
}

func (d *Decoder) descriptorPair(at guest.Ptr[[2]vfs.FD]) {
	if !d.filled(at.Addr()) {
		return
	}
	if pair, ok := loadAs(d, at); ok {
		d.add("[" + pair[0].String() + ", " + pair[1].String() + "]")
	}
}

func (d *Decoder) string(at guest.String) { d.loadString(at, maxShownString) }

func (d *Decoder) loadString(at guest.String, limit int) string {
	text, err := at.Load(d.t, limit)
	if err != nil && err != unix.ENAMETOOLONG {
		d.address(guest.Addr(at))
	} else {
		d.quote(text, err != nil)
	}
	return text
}

func (d *Decoder) path(at guest.Path) {
	d.hasPath = true
	name := d.loadString(guest.String(at), unix.PathMax)
	if name == "" {
		return
	}
	from := d.t.FS().Cwd()
	if !path.IsAbs(name) && d.index > 0 && d.afterDir == d.index && d.dir != unix.AT_FDCWD {
		dir, err := d.t.Files().Location(d.dir)
		if err != nil {
			return
		} else if dir.Type().IsDir() { // inotify's descriptor comes before a path, too
			from = dir
		}
	}
	d.notePath(from, name)
}

func (d *Decoder) notePath(from vfs.Location, name string) {
	if !path.IsAbs(name) {
		name = d.t.FS().PathOf(from) + "/" + name
	}
	d.paths = append(d.paths, ShownPath(path.Clean(name)))
}

// ShownPath is how a trace shows a path: cut short if it is long, and as valid UTF-8.
func ShownPath(name string) string {
	if len(name) > maxShownPath {
		name = name[:maxShownPath] + "..."
	}
	return string(audit.TextOf(name))
}

func (d *Decoder) data(at guest.Addr, size uint64) {
	if data, ok := d.load(at, min(size, maxShownData)); ok {
		d.quote(string(data), size > maxShownData)
	}
}

// givenData points at bytes whose count is the next argument.
type givenData guest.Addr

func (at givenData) show(d *Decoder) { d.data(guest.Addr(at), d.next()) }

// returnedData points at room for bytes, whose size is the next argument.
type returnedData guest.Addr

func (at returnedData) show(d *Decoder) {
	if d.filled(guest.Addr(at)) {
		// With MSG_TRUNC the result can be more than the buffer holds.
		d.data(guest.Addr(at), min(d.result, d.next()))
	}
}

func (l stringList) show(d *Decoder) {
	start := len(d.text)
	d.add("[")
	for i := 0; ; i++ {
		text, err := loader.StringList(l).Index(i).Load(d.t)
		if err != nil {
			d.text = d.text[:start]
			d.address(guest.Addr(l))
			return
		} else if text == 0 {
			break
		} else if i > 0 {
			d.add(", ")
		}
		if i == maxShownStrings {
			d.add("...")
			break
		}
		d.string(text)
	}
	d.add("]")
}

func (d *Decoder) openHow(at guest.Ptr[unix.OpenHow]) {
	if how, ok := loadAs(d, at); ok {
		d.add("{flags=" + vfs.OpenFlags(how.Flags).String() + ", mode=" + vfs.Mode(how.Mode).String() + ", resolve=")
		d.hex(how.Resolve)
		d.add("}")
	}
}

// cloneArgs shows the flags, which come first in every size of the structure.
func (d *Decoder) cloneArgs(at guest.Addr) {
	if flags, ok := loadAs(d, guest.Ptr[uint64](at)); ok {
		d.add("{flags=" + cloneWord(flags).String())
		if upper := flags >> 32 << 32; upper != 0 {
			d.add("|")
			d.hex(upper)
		}
		d.add(", ...}")
	}
}

// SignalName is how a trace shows any signal.
func SignalName(sig unix.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(sig))
}

func (d *Decoder) waitStatus(at guest.Ptr[unix.WaitStatus]) {
	if !d.filled(at.Addr()) {
		return
	} else if d.result == 0 { // No child had anything to report.
		d.address(at.Addr())
		return
	}
	switch status, ok := loadAs(d, at); {
	case !ok:
	case status.Exited():
		d.add("[exited " + strconv.Itoa(status.ExitStatus()) + "]")
	case status.Signaled():
		d.add("[killed by " + SignalName(status.Signal()) + "]")
	case status.Continued():
		d.add("[continued]")
	default:
		d.add("[stopped by " + SignalName(unix.Signal(status>>8&0x7f)) + "]")
	}
}
