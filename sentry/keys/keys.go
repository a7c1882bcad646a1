// Package keys is the keyrings of add_key, request_key and keyctl. It is not an API.
//
// There are three types of key: "keyring", "user", and "logon", which cannot be
// read back. A key lives while a keyring or a task refers to it; keyrings form no
// cycle. One lock guards a whole Table, and nothing is called under it.
package keys

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Bounds, which but for those of a whole table are Linux's defaults.
const (
	MaxPayload     = 32767
	MaxDescription = 4095

	maxUserKeys, maxUserBytes   = 200, 20000 // for each user but root
	maxTableKeys, maxTableBytes = 1 << 16, 25_000_000

	linkBytes  = 4 // what a link costs the keyring's owner
	maxNesting = 6
)

// A Serial names a key, or if negative is one of unix.KEY_SPEC_*.
type Serial int32

// A Type is a kind of key.
type Type string

// The types.
const (
	Keyring Type = "keyring"
	User    Type = "user"
	Logon   Type = "logon"
)

func (t Type) known() bool { return t == Keyring || t == User || t == Logon }

// Permissions is a byte of rights each for the possessor, the owner, the group and others.
type Permissions uint32

const (
	mayView Permissions = 1 << iota
	mayRead
	mayWrite
	maySearch
	mayLink
	maySetAttributes
	mayAll Permissions = 1<<iota - 1

	possessor, owner, group = 24, 16, 8

	usualPermissions = mayAll<<possessor | mayView<<owner
)

type key struct {
	serial      Serial
	kind        Type
	description string
	uid         auth.UID
	gid         auth.GID
	permissions Permissions
	expires     time.Time
	revoked     bool

	payload []byte
	links   []*key
	refs    int

	// joinable is the user namespace in which a keyring can be joined by name.
	joinable uint64
}

func (k *key) size() int { return len(k.description) + 1 + len(k.payload) + linkBytes*len(k.links) }

// usable returns why a key can no longer be used.
func (k *key) usable() error {
	switch {
	case k.revoked:
		return unix.EKEYREVOKED
	case !k.expires.IsZero() && !time.Now().Before(k.expires):
		return unix.EKEYEXPIRED
	}
	return nil
}

type usage struct{ keys, bytes int }

// A Table is the keys of one kernel. The zero value is empty.
type Table struct {
	mu       sync.Mutex
	bySerial map[Serial]*key
	users    map[localUser]userRings
	used     map[auth.UID]usage
	total    usage
}

// A localUser is a user as a member of one namespace.
type localUser struct {
	namespace uint64
	uid       auth.UID
}

type userRings struct{ user, session *key }

// charge changes what a user has. Giving back never fails.
func (t *Table) charge(uid auth.UID, keys, bytes int) error {
	own, total := t.used[uid], usage{t.total.keys + keys, t.total.bytes + bytes}
	own = usage{own.keys + keys, own.bytes + bytes}
	if (keys > 0 || bytes > 0) && (total.keys > maxTableKeys || total.bytes > maxTableBytes ||
		uid != 0 && (own.keys > maxUserKeys || own.bytes > maxUserBytes)) {
		return unix.EDQUOT
	}
	if t.total, t.used[uid] = total, own; own.keys == 0 {
		delete(t.used, uid)
	}
	return nil
}

func (t *Table) refund(uid auth.UID, keys, bytes int) { _ = t.charge(uid, -keys, -bytes) }

// add gives k a serial and one reference.
func (t *Table) add(k *key) (*key, error) {
	if t.bySerial == nil {
		t.bySerial, t.users, t.used = map[Serial]*key{}, map[localUser]userRings{}, map[auth.UID]usage{}
	}
	if err := t.charge(k.uid, 1, k.size()); err != nil {
		return nil, err
	}
	for k.serial < 3 || t.bySerial[k.serial] != nil {
		k.serial = Serial(rand.Int32())
	}
	k.refs, t.bySerial[k.serial] = 1, k
	return k, nil
}

func (k *key) hold() *key {
	if k != nil {
		k.refs++
	}
	return k
}

func (t *Table) release(keys ...*key) {
	for pending := slices.Clone(keys); len(pending) > 0; pending = pending[1:] {
		if k := pending[0]; k != nil {
			if k.refs--; k.refs == 0 {
				t.refund(k.uid, 1, k.size())
				delete(t.bySerial, k.serial)
				pending = append(pending, k.links...)
			}
		}
	}
}

// index finds the link to the key of a type and a description, of which a
// keyring has at most one.
func (k *key) index(kind Type, description string) int {
	return slices.IndexFunc(k.links, func(l *key) bool { return l.kind == kind && l.description == description })
}

// link puts k in ring, in place of any key of the same type and description.
func (t *Table) link(ring, k *key) error {
	if ring.kind != Keyring {
		return unix.ENOTDIR
	}
	level := []*key{k}
	for depth := 0; len(level) > 0; depth++ {
		if slices.Contains(level, ring) {
			return unix.EDEADLK
		}
		if depth > maxNesting {
			return unix.ELOOP
		}
		level = ringsIn(level)
	}
	if i := ring.index(k.kind, k.description); i >= 0 {
		old := ring.links[i]
		ring.links[i] = k.hold()
		t.release(old)
		return nil
	}
	if err := t.charge(ring.uid, 0, linkBytes); err != nil {
		return err
	}
	ring.links = append(ring.links, k.hold())
	return nil
}

// ringsIn lists, once each, the keyrings that any of rings has a link to.
func ringsIn(rings []*key) (inner []*key) {
	seen := map[*key]bool{}
	for _, ring := range rings {
		for _, k := range ring.links {
			if k.kind == Keyring && !seen[k] {
				seen[k], inner = true, append(inner, k)
			}
		}
	}
	return inner
}

func (t *Table) unlink(ring, k *key) error {
	i := slices.Index(ring.links, k)
	switch {
	case ring.kind != Keyring:
		return unix.ENOTDIR
	case i < 0:
		return unix.ENOENT
	}
	ring.links = slices.Delete(ring.links, i, i+1)
	t.refund(ring.uid, 0, linkBytes)
	t.release(k)
	return nil
}

// empty drops a key's payload or links.
func (t *Table) empty(k *key) {
	links := k.links
	t.refund(k.uid, 0, len(k.payload)+linkBytes*len(links))
	k.payload, k.links = nil, nil
	t.release(links...)
}
