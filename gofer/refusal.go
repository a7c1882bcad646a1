package gofer

import "golang.org/x/sys/unix"

// A Refusal is a change that the Sentry did not pass on, because its mount is read-only.
type Refusal uint32

// The refusals. Those from RefusedCreate on are of a name in a directory.
const (
	RefusedWrite Refusal = iota
	RefusedSetStat
	RefusedCreate
	RefusedMkdir
	RefusedRemove
	RefusedRename
)

func (r Refusal) verb() string {
	if verbs := [...]string{"write", "setattr", "create", "mkdir", "remove", "rename"}; int(r) < len(verbs) {
		return verbs[r]
	}
	return ""
}

// ReportRefusal has the gofer report a denial, as if it had been asked for the change.
// It fails with unix.EROFS if it did.
func (c *Client) ReportRefusal(file Ref, name string, what Refusal) error {
	_, err := c.call(file, request{header: header{Op: opRefused, Flags: uint64(what)}, Name: name}, nil)
	return err
}

// refused takes the Sentry's word only for a change that the gofer would refuse too.
func (c *call) refused() error {
	if !c.file.export.readOnly || c.verb() == "" || c.Name != "" && !validName(c.Name) {
		return unix.EINVAL
	}
	return unix.EROFS
}
