package syscalls

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/keys"
)

func keyCalls() []entry {
	return []entry{
		call5(unix.SYS_ADD_KEY, addKey).partial("types other than keyring, user and logon return ENODEV"),
		call4(unix.SYS_REQUEST_KEY, requestKey).partial("runs no program to make a key that is missing"),
		call5(unix.SYS_KEYCTL, keyctl).partial("cryptography, restrictions, watches, persistent keyrings and " +
			"KEYCTL_SESSION_TO_PARENT return EOPNOTSUPP; a dead key stays until it is unlinked"),
	}
}

func loadKeyText(t *kernel.Task, at guest.String, limit int) (string, error) {
	text, err := at.Load(t, limit)
	if err == unix.ENAMETOOLONG {
		err = unix.EINVAL
	}
	return text, err
}

func loadKeyType(t *kernel.Task, at guest.String) (keys.Type, error) {
	const maxLength = 31
	name, err := loadKeyText(t, at, maxLength)
	switch {
	case err != nil:
		return "", err
	case name == "":
		return "", unix.EINVAL
	case strings.HasPrefix(name, "."):
		return "", unix.EPERM
	}
	return keys.Type(name), nil
}

func loadKeyName(t *kernel.Task, kindAt, descriptionAt guest.String) (kind keys.Type, description string, err error) {
	if kind, err = loadKeyType(t, kindAt); err == nil {
		description, err = loadKeyText(t, descriptionAt, keys.MaxDescription)
	}
	return kind, description, err
}

func addKey(t *kernel.Task, kindAt, descriptionAt guest.String, data guest.Ptr[byte], size uint64, into keys.Serial) (keys.Serial, error) {
	if size >= 1<<20 {
		return 0, unix.EINVAL
	}
	kind, err := loadKeyType(t, kindAt)
	var description string
	if err == nil && descriptionAt != 0 {
		description, err = loadKeyText(t, descriptionAt, keys.MaxDescription)
	}
	if err != nil {
		return 0, err
	}
	payload, err := data.LoadSlice(t, int(size))
	if err != nil {
		return 0, err
	}
	return t.Keys().Add(kind, description, payload, into)
}

func requestKey(t *kernel.Task, kindAt, descriptionAt, callout guest.String, into keys.Serial) (keys.Serial, error) {
	kind, description, err := loadKeyName(t, kindAt, descriptionAt)
	if err == nil && callout != 0 {
		_, err = loadKeyText(t, callout, platform.PageSize-1)
	}
	if err != nil {
		return 0, err
	}
	return t.Keys().Request(kind, description, into)
}

// A keyctlCommand is one of unix.KEYCTL_*.
type keyctlCommand int32

func serialResult(serial keys.Serial, err error) (int, error) { return int(serial), err }

func keyctl(t *kernel.Task, command keyctlCommand, a2, a3, a4, a5 uint64) (int, error) {
	c, id := t.Keys(), keys.Serial(a2)
	switch command {
	case unix.KEYCTL_GET_KEYRING_ID:
		return serialResult(c.ID(id, int32(a3) != 0))
	case unix.KEYCTL_JOIN_SESSION_KEYRING:
		return serialResult(joinKeyring(t, guest.String(a2)))
	case unix.KEYCTL_UPDATE:
		if a4 > platform.PageSize {
			return 0, unix.EINVAL
		}
		payload, err := guest.Ptr[byte](a3).LoadSlice(t, int(a4))
		if err != nil {
			return 0, err
		}
		return 0, c.Update(id, payload)
	case unix.KEYCTL_REVOKE:
		return 0, c.Revoke(id)
	case unix.KEYCTL_CHOWN:
		uid, gid, users := auth.UID(a3), auth.GID(a4), t.UserNamespace()
		if !toKernel(users.KernelUID, &uid) || !toKernel(users.KernelGID, &gid) {
			return 0, unix.EINVAL
		}
		return 0, c.Chown(id, uid, gid)
	case unix.KEYCTL_SETPERM:
		return 0, c.SetPermissions(id, keys.Permissions(a3))
	case unix.KEYCTL_DESCRIBE, unix.KEYCTL_GET_SECURITY:
		text, err := c.Describe(id)
		if err != nil {
			return 0, err
		}
		if command == unix.KEYCTL_GET_SECURITY {
			text = "" // there is no security module to label it
		}
		return storeKeyData(t, guest.Addr(a3), a4, append([]byte(text), 0))
	case unix.KEYCTL_CLEAR:
		return 0, c.Clear(id)
	case unix.KEYCTL_LINK:
		return 0, c.Link(id, keys.Serial(a3))
	case unix.KEYCTL_UNLINK:
		return 0, c.Unlink(id, keys.Serial(a3))
	case unix.KEYCTL_SEARCH:
		kind, description, err := loadKeyName(t, guest.String(a3), guest.String(a4))
		if err != nil {
			return 0, err
		}
		return serialResult(c.Search(id, kind, description, keys.Serial(a5)))
	case unix.KEYCTL_READ:
		data, isRing, err := c.Read(id)
		if err == nil && isRing && a3 != 0 && a4%4 != 0 {
			err = unix.EINVAL
		}
		if err != nil {
			return 0, err
		}
		return storeKeyData(t, guest.Addr(a3), a4, data)
	case unix.KEYCTL_SET_REQKEY_KEYRING:
		return serialResult(c.SetRequestRing(id))
	case unix.KEYCTL_SET_TIMEOUT:
		return 0, c.SetTimeout(id, time.Duration(uint32(a3))*time.Second)
	case unix.KEYCTL_INVALIDATE:
		return 0, c.Invalidate(id)
	case unix.KEYCTL_MOVE:
		const exclusive = 1
		if uint32(a5)&^exclusive != 0 {
			return 0, unix.EINVAL
		}
		return 0, c.Move(id, keys.Serial(a3), keys.Serial(a4), a5&exclusive != 0)
	case unix.KEYCTL_INSTANTIATE, unix.KEYCTL_INSTANTIATE_IOV, unix.KEYCTL_NEGATE, unix.KEYCTL_REJECT:
		return 0, unix.EPERM // nobody is ever asked to make a key
	}
	return 0, unix.EOPNOTSUPP
}

func joinKeyring(t *kernel.Task, at guest.String) (keys.Serial, error) {
	if at == 0 {
		return t.Keys().Join("")
	}
	name, err := loadKeyText(t, at, keys.MaxDescription)
	switch {
	case err != nil:
		return 0, err
	case name == "":
		return 0, unix.EINVAL
	case strings.HasPrefix(name, "."):
		return 0, unix.EPERM
	}
	return t.Keys().Join(name)
}

// storeKeyData returns the size of data, and stores it only if all of it fits.
func storeKeyData(t *kernel.Task, at guest.Addr, room uint64, data []byte) (int, error) {
	if at == 0 || room < uint64(len(data)) {
		return len(data), nil
	}
	return t.CopyOut(at, data)
}
