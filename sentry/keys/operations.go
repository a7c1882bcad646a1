package keys

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// on calls do, under the lock, with a key that the caller has a right to.
func (c Caller) on(id Serial, want Permissions, create bool, do func(r ref) error) error {
	defer c.lock()()
	r, err := c.find(id, want, create)
	if err != nil {
		return err
	}
	return do(r)
}

// ID is KEYCTL_GET_KEYRING_ID.
func (c Caller) ID(id Serial, create bool) (serial Serial, err error) {
	err = c.on(id, maySearch, create, func(r ref) error {
		serial = r.serial
		return nil
	})
	return serial, err
}

func (t Type) checkPayload(payload []byte) error {
	if (t == Keyring) != (len(payload) == 0) || len(payload) > MaxPayload {
		return unix.EINVAL
	}
	return nil
}

// Add is add_key. It takes over payload.
func (c Caller) Add(kind Type, description string, payload []byte, into Serial) (serial Serial, err error) {
	if kind == Keyring && strings.HasPrefix(description, ".") {
		return 0, unix.EPERM
	}
	err = c.on(into, mayWrite, true, func(ring ref) error {
		switch {
		case !kind.known():
			return unix.ENODEV
		case ring.kind != Keyring:
			return unix.ENOTDIR
		case description == "", kind.checkPayload(payload) != nil, kind == Logon && strings.Index(description, ":") < 1:
			return unix.EINVAL
		}
		if i := ring.index(kind, description); i >= 0 && kind != Keyring && !ring.links[i].revoked {
			old := ref{ring.links[i], ring.possessed}
			if serial = old.serial; !c.may(old, mayWrite) {
				return unix.EACCES
			}
			return c.update(old.key, payload)
		}
		who := c.Credentials
		k := &key{kind: kind, description: description, payload: payload, uid: who.FSUID, gid: who.FSGID, permissions: usualPermissions}
		switch kind {
		case Logon:
			k.permissions &^= mayRead << possessor
		case Keyring:
			k.joinable = who.UserNamespace.Number()
		}
		if _, err := c.table.add(k); err != nil {
			return err
		}
		defer c.table.release(k)
		serial = k.serial
		return c.table.link(ring.key, k)
	})
	return serial, err
}

func (c Caller) update(k *key, payload []byte) error {
	if k.kind == Keyring {
		return unix.EOPNOTSUPP
	}
	if err := k.kind.checkPayload(payload); err != nil {
		return err
	}
	if err := c.table.charge(k.uid, 0, len(payload)-len(k.payload)); err != nil {
		return err
	}
	k.payload, k.expires = payload, time.Time{}
	return nil
}

// Update is KEYCTL_UPDATE. It takes over payload.
func (c Caller) Update(id Serial, payload []byte) error {
	return c.on(id, mayWrite, false, func(r ref) error { return c.update(r.key, payload) })
}

// Search is KEYCTL_SEARCH. What it finds is linked into a keyring, unless that is 0.
func (c Caller) Search(in Serial, kind Type, description string, into Serial) (serial Serial, err error) {
	err = c.on(in, maySearch, false, func(top ref) error {
		if top.kind != Keyring {
			return unix.ENOTDIR
		}
		serial, err = c.fetch(into, func() (ref, error) { return c.search(top, named(kind, description), true) })
		return err
	})
	return serial, err
}

// Request is request_key, for keys that exist: no program is run to make one.
func (c Caller) Request(kind Type, description string, into Serial) (Serial, error) {
	defer c.lock()()
	return c.fetch(into, func() (ref, error) { return c.searchOwn(named(kind, description), true) })
}

func named(kind Type, description string) func(*key) bool {
	return func(k *key) bool { return k.kind == kind && k.description == description }
}

func (c Caller) fetch(into Serial, search func() (ref, error)) (_ Serial, err error) {
	var ring ref
	if into != 0 {
		if ring, err = c.find(into, mayWrite, true); err != nil {
			return 0, err
		}
	}
	found, err := search()
	switch {
	case err != nil:
		return 0, err
	case into == 0:
		return found.serial, nil
	case !c.may(found, mayLink):
		return 0, unix.EACCES
	}
	return found.serial, c.table.link(ring.key, found.key)
}

// Read is KEYCTL_READ: a payload, which the caller does not change, or a keyring's serials.
func (c Caller) Read(id Serial) (data []byte, isRing bool, err error) {
	defer c.lock()()
	r, err := c.reach(id, false)
	switch {
	case err != nil:
		return nil, false, unix.ENOKEY
	case !r.possessed && !c.may(r, mayRead):
		return nil, false, unix.EACCES
	case r.kind == Logon:
		return nil, false, unix.EOPNOTSUPP
	}
	data = r.payload
	for _, k := range r.links {
		data = binary.LittleEndian.AppendUint32(data, uint32(k.serial))
	}
	return data, r.kind == Keyring, r.usable()
}

// Describe is KEYCTL_DESCRIBE.
func (c Caller) Describe(id Serial) (text string, err error) {
	users := c.Credentials.UserNamespace
	err = c.on(id, mayView, false, func(r ref) error {
		text = fmt.Sprintf("%s;%d;%d;%08x;%s", r.kind, users.ShownUID(r.uid), users.ShownGID(r.gid), uint32(r.permissions), r.description)
		return nil
	})
	return text, err
}

// Revoke is KEYCTL_REVOKE.
func (c Caller) Revoke(id Serial) error {
	return c.on(id, 0, false, func(r ref) error {
		if !c.may(r, mayWrite) && !c.may(r, maySetAttributes) {
			return unix.EACCES
		}
		r.revoked = true
		c.table.empty(r.key)
		return nil
	})
}

// Invalidate is KEYCTL_INVALIDATE: the key leaves every keyring.
func (c Caller) Invalidate(id Serial) error {
	return c.on(id, maySearch, false, func(r ref) error {
		defer c.table.release(r.hold())
		r.revoked = true // for the tasks whose own keyring it is
		for _, ring := range c.table.bySerial {
			if slices.Contains(ring.links, r.key) {
				_ = c.table.unlink(ring, r.key) // it is there
			}
		}
		return nil
	})
}

// Clear is KEYCTL_CLEAR.
func (c Caller) Clear(id Serial) error {
	return c.on(id, mayWrite, true, func(r ref) error {
		if r.kind != Keyring {
			return unix.ENOTDIR
		}
		c.table.empty(r.key)
		return nil
	})
}

// Link is KEYCTL_LINK.
func (c Caller) Link(id, into Serial) error {
	return c.on(into, mayWrite, true, func(ring ref) error {
		r, err := c.find(id, mayLink, true)
		if err != nil {
			return err
		}
		return c.table.link(ring.key, r.key)
	})
}

// Unlink is KEYCTL_UNLINK.
func (c Caller) Unlink(id, from Serial) error {
	return c.on(from, mayWrite, false, func(ring ref) error {
		r, err := c.reach(id, false)
		if err != nil {
			return err
		}
		return c.table.unlink(ring.key, r.key)
	})
}

// Move is KEYCTL_MOVE.
func (c Caller) Move(id, from, into Serial, exclusive bool) error {
	return c.on(id, mayLink, true, func(r ref) error {
		source, err := c.find(from, mayWrite, false)
		if err != nil {
			return err
		}
		target, err := c.find(into, mayWrite, true)
		switch {
		case err != nil, source.key == target.key:
			return err
		case source.kind != Keyring:
			return unix.ENOTDIR
		case !slices.Contains(source.links, r.key):
			return unix.ENOENT
		case exclusive && target.index(r.kind, r.description) >= 0:
			return unix.EEXIST
		}
		// The link may displace the last reference to the source.
		defer c.table.release(source.hold())
		if err := c.table.link(target.key, r.key); err != nil {
			return err
		}
		return c.table.unlink(source.key, r.key)
	})
}

// Chown is KEYCTL_CHOWN. NoUID and NoGID leave theirs alone.
func (c Caller) Chown(id Serial, uid auth.UID, gid auth.GID) error {
	return c.on(id, maySetAttributes, true, func(r ref) error {
		newOwner, newGroup := uid != auth.NoUID && uid != r.uid, gid != auth.NoGID && gid != r.gid
		if (newOwner || newGroup && !c.Credentials.InGroup(gid)) && !c.Credentials.Can(unix.CAP_SYS_ADMIN) {
			return unix.EACCES
		}
		if newOwner {
			if err := c.table.charge(uid, 1, r.size()); err != nil {
				return err
			}
			c.table.refund(r.uid, 1, r.size())
			r.uid = uid
		}
		if newGroup {
			r.gid = gid
		}
		return nil
	})
}

// SetPermissions is KEYCTL_SETPERM.
func (c Caller) SetPermissions(id Serial, permissions Permissions) error {
	if permissions&^(mayAll*0x01010101) != 0 {
		return unix.EINVAL
	}
	return c.on(id, maySetAttributes, true, func(r ref) error {
		if r.uid != c.Credentials.FSUID && !c.Credentials.Can(unix.CAP_SYS_ADMIN) {
			return unix.EACCES
		}
		r.permissions = permissions
		return nil
	})
}

// SetTimeout is KEYCTL_SET_TIMEOUT. A lifetime of 0 has no end.
func (c Caller) SetTimeout(id Serial, lifetime time.Duration) error {
	return c.on(id, maySetAttributes, true, func(r ref) error {
		if r.expires = (time.Time{}); lifetime != 0 {
			r.expires = time.Now().Add(lifetime)
		}
		return nil
	})
}
