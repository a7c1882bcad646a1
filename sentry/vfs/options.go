package vfs

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// An Option is one of a filesystem's own, as "size=1m" is.
type Option struct {
	Key, Value string
	HasValue   bool
}

// Options is a list in which a later option overrides an earlier one.
type Options []Option

// ParseOptions splits the data of mount(2).
func ParseOptions(data string) (options Options) {
	for field := range strings.SplitSeq(data, ",") {
		if key, value, has := strings.Cut(field, "="); key != "" {
			options = append(options, Option{key, value, has})
		}
	}
	return options
}

// String spells each option after a comma.
func (options Options) String() (text string) {
	for _, o := range options {
		if text += "," + o.Key; o.HasValue {
			text += "=" + o.Value
		}
	}
	return text
}

// Mode reads the value as permissions, in octal.
func (o Option) Mode() (Mode, error) {
	n, err := o.Number(8)
	return Mode(n).Permissions(), err
}

// Number reads the value in a base. Zero takes the base from its prefix.
func (o Option) Number(base int) (uint32, error) {
	n, err := strconv.ParseUint(o.Value, base, 32)
	if err != nil {
		return 0, unix.EINVAL
	}
	return uint32(n), nil
}

// UID reads the value as a user of c's namespace.
func (o Option) UID(c Caller) (auth.UID, error) {
	n, err := o.Number(0)
	if uid, ok := c.Credentials().UserNamespace.KernelUID(auth.UID(n)); ok && err == nil {
		return uid, nil
	}
	return 0, unix.EINVAL
}

// GID reads the value as a group of c's namespace.
func (o Option) GID(c Caller) (auth.GID, error) {
	n, err := o.Number(0)
	if gid, ok := c.Credentials().UserNamespace.KernelGID(auth.GID(n)); ok && err == nil {
		return gid, nil
	}
	return 0, unix.EINVAL
}

// Take applies an option that is the same for all filesystems, and reports whether
// o is one.
func (f *SuperFlags) Take(o Option) bool {
	switch o.Key {
	case "ro":
		*f |= unix.MS_RDONLY
	case "rw":
		*f &^= unix.MS_RDONLY
	case "sync":
		*f |= unix.MS_SYNCHRONOUS
	case "async":
		*f &^= unix.MS_SYNCHRONOUS
	case "dirsync":
		*f |= unix.MS_DIRSYNC
	case "mand":
		*f |= unix.MS_MANDLOCK
	case "nomand":
		*f &^= unix.MS_MANDLOCK
	case "lazytime":
		*f |= unix.MS_LAZYTIME
	case "nolazytime":
		*f &^= unix.MS_LAZYTIME
	default:
		return false
	}
	return true
}
