package gofer

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

// onHost returns the host's path of a file in the export. One that is longer than
// Linux takes loses its middle.
func (e *export) onHost(p string) audit.Text {
	whole := e.hostPath
	if p != "" {
		whole = path.Join(whole, p)
	}
	if half := unix.PathMax / 2; len(whole) > 2*half {
		whole = whole[:half] + "..." + whole[len(whole)-half:]
	}
	return audit.TextOf(whole)
}

// reportDenial tells of a refusal that is not the outcome of a whole request.
func (e *export) reportDenial(op, p string, reason audit.Reason) {
	e.reporter.Report(audit.Event{Kind: audit.File, Op: op, Path: e.onHost(p), Denied: reason})
}

// verb names what the request would change, and is empty if that is nothing.
func (c *call) verb() string {
	switch c.Op {
	case opOpen:
		if c.Flags != unix.O_RDONLY {
			return "write"
		}
	case opCreate:
		switch c.Change.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			return "mkdir"
		case unix.S_IFLNK:
			return "symlink"
		}
		return "create"
	case opCreateTemp:
		if c.denied != "" {
			return "create"
		}
	case opLink:
		return "link"
	case opRemove:
		return "remove"
	case opRename:
		return "rename"
	case opSetStat:
		if c.Change.Mask&ChangeSize != 0 {
			return "write"
		}
		return "setattr"
	case opSetXattr, opRemoveXattr:
		return "setxattr"
	case opRefused:
		return Refusal(c.Flags).verb()
	}
	return ""
}

// report tells what a request changed or was refused, before the Sentry hears.
func (c *call) report(failure error) {
	if failure == unix.EROFS {
		c.denied = audit.ReadOnly
	}
	if c.reporter == nil || c.denied == "" && (!c.reporter.All || failure != nil && !c.begun) {
		return
	}
	e, at := c.file.export, c.file.path
	event := audit.Event{Kind: audit.File, Op: c.verb(), Denied: c.denied}
	if event.Op == "" {
		if event.Op = "open"; c.denied == "" {
			return
		}
	}
	if c.file.received {
		// Linux spells this from the top of the export.
		at, _ = readlink(unix.AT_FDCWD, c.file.link())
	}
	switch c.Op {
	case opOpenAt, opCreate, opRemove, opRename:
		at = join(at, c.Name)
	case opRefused:
		at = path.Join(at, c.Name)
	}
	event.Path = e.onHost(at)
	if c.Op == opLink || c.Op == opRename {
		event.To = c.exports[c.Export].onHost(join(c.OtherPath, c.OtherName))
	}
	c.reporter.Report(event)
}
