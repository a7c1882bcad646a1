package keys

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Rings is the keyrings of one task, each made when it is first needed. Fork,
// Exec and Release take nil for a task that has never used keys.
type Rings struct {
	table                    *Table
	thread, process, session *key
	// requested is where request_key would put a key that it had made.
	requested Serial
}

// NewRings returns those of a task that has none yet.
func (t *Table) NewRings() *Rings { return &Rings{table: t} }

// Fork returns those of a new thread or process.
func (r *Rings) Fork(sameProcess bool) *Rings {
	if r == nil {
		return nil
	}
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	child := &Rings{table: r.table, session: r.session.hold(), requested: r.requested}
	if sameProcess {
		child.process = r.process.hold()
	}
	return child
}

// Exec drops all but the session's.
func (r *Rings) Exec() {
	if r != nil {
		r.drop(&r.thread, &r.process)
	}
}

// Release drops them all.
func (r *Rings) Release() {
	if r != nil {
		r.drop(&r.thread, &r.process, &r.session)
	}
}

func (r *Rings) drop(slots ...**key) {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	for _, slot := range slots {
		r.table.release(*slot)
		*slot = nil
	}
}

// A Caller is a task in one syscall.
type Caller struct {
	*Rings
	Credentials *auth.Credentials
}

// lock returns its undoing.
func (c Caller) lock() func() {
	c.table.mu.Lock()
	return c.table.mu.Unlock
}

// A ref is a key as the caller has reached it.
type ref struct {
	*key
	possessed bool
}

func (c Caller) may(r ref, want Permissions) bool {
	rights := r.permissions
	switch {
	case r.uid == c.Credentials.FSUID:
		rights >>= owner
	case rights>>group&mayAll != 0 && c.Credentials.InGroup(r.gid):
		rights >>= group
	}
	if r.possessed {
		rights |= r.permissions >> possessor
	}
	return rights&want == want
}

func (c Caller) newRing(name string, permissions Permissions) (*key, error) {
	who := c.Credentials
	return c.table.add(&key{kind: Keyring, description: name, uid: who.RealUID, gid: who.RealGID, permissions: permissions})
}

func (c Caller) localUser() localUser {
	return localUser{c.Credentials.UserNamespace.Number(), c.Credentials.RealUID}
}

// userRings makes the two keyrings of the real user, if need be.
func (c Caller) userRings() (rings userRings, err error) {
	const permissions = (mayAll&^maySetAttributes)<<possessor | mayAll<<owner
	if rings, ok := c.table.users[c.localUser()]; ok {
		return rings, nil
	}
	uid := c.Credentials.UserNamespace.ShownUID(c.Credentials.RealUID)
	if rings.user, err = c.newRing(fmt.Sprint("_uid.", uid), permissions); err != nil {
		return rings, err
	}
	if rings.session, err = c.newRing(fmt.Sprint("_uid_ses.", uid), permissions); err == nil {
		err = c.table.link(rings.session, rings.user)
	}
	if err != nil {
		c.table.release(rings.user, rings.session)
		return rings, err
	}
	rings.user.gid, rings.session.gid = auth.NoGID, auth.NoGID
	c.table.users[c.localUser()] = rings
	if ns := c.Credentials.UserNamespace; ns != nil {
		runtime.AddCleanup(ns, c.table.forget, c.localUser()) // only the collector knows its end
	}
	return rings, nil
}

func (t *Table) forget(user localUser) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.release(t.users[user].user, t.users[user].session)
	delete(t.users, user)
}

// special finds one of the caller's own keyrings.
func (c Caller) special(id Serial, create bool) (k *key, err error) {
	fill := func(slot **key, name string, permissions Permissions) (*key, error) {
		if *slot == nil && !create {
			return nil, unix.ENOKEY
		}
		if *slot == nil {
			*slot, err = c.newRing(name, permissions)
		}
		return *slot, err
	}
	switch id {
	case unix.KEY_SPEC_THREAD_KEYRING:
		return fill(&c.thread, "_tid", usualPermissions)
	case unix.KEY_SPEC_PROCESS_KEYRING:
		return fill(&c.process, "_pid", usualPermissions)
	case unix.KEY_SPEC_SESSION_KEYRING:
		if c.session == nil && !create {
			rings, err := c.userRings()
			if err != nil {
				return nil, err
			}
			c.session = rings.session.hold()
		}
		return fill(&c.session, "_ses", usualPermissions|mayRead<<owner)
	case unix.KEY_SPEC_USER_KEYRING:
		rings, err := c.userRings()
		return rings.user, err
	case unix.KEY_SPEC_USER_SESSION_KEYRING:
		rings, err := c.userRings()
		return rings.session, err
	case unix.KEY_SPEC_REQKEY_AUTH_KEY, unix.KEY_SPEC_REQUESTOR_KEYRING:
		return nil, unix.ENOKEY
	}
	return nil, unix.EINVAL
}

// reach finds a key, whatever its state and permissions.
func (c Caller) reach(id Serial, create bool) (ref, error) {
	if id < 1 {
		k, err := c.special(id, create)
		return ref{k, true}, err
	}
	k := c.table.bySerial[id]
	if k == nil {
		return ref{}, unix.ENOKEY
	}
	_, err := c.searchOwn(func(other *key) bool { return other == k }, false)
	return ref{k, err == nil}, nil
}

// find is reach for a key that the caller is to use.
func (c Caller) find(id Serial, want Permissions, create bool) (ref, error) {
	r, err := c.reach(id, create)
	if err == nil {
		err = r.usable()
	}
	if err == nil && !c.may(r, want) {
		err = unix.EACCES
	}
	return r, err
}

// search looks through a tree of keyrings, level by level. If all that matches is
// of no use, it says why.
func (c Caller) search(top ref, matches func(*key) bool, live bool) (ref, error) {
	var failure error = unix.ENOKEY
	if !c.may(top, maySearch) {
		return ref{}, unix.EACCES
	}
	level, seen := []*key{top.key}, map[*key]bool{top.key: true}
	for depth := 0; depth <= maxNesting+1; depth++ {
		var next []*key
		for _, k := range level {
			r := ref{k, top.possessed}
			switch {
			case !matches(k):
			case live && k.usable() != nil:
				failure = k.usable()
			case !c.may(r, maySearch):
				failure = unix.EACCES
			default:
				return r, nil
			}
			if !c.may(r, maySearch) {
				continue
			}
			for _, inner := range k.links {
				if !seen[inner] {
					seen[inner], next = true, append(next, inner)
				}
			}
		}
		level = next
	}
	return ref{}, failure
}

// searchOwn is search through all that the caller possesses.
func (c Caller) searchOwn(matches func(*key) bool, live bool) (ref, error) {
	var failure error = unix.ENOKEY
	tops := []*key{c.thread, c.process, c.session}
	if c.session == nil {
		tops[2] = c.table.users[c.localUser()].session
	}
	for _, top := range slices.DeleteFunc(tops, func(k *key) bool { return k == nil }) {
		r, err := c.search(ref{top, true}, matches, live)
		if err == nil {
			return r, nil
		}
		if err != unix.ENOKEY {
			failure = err
		}
	}
	return ref{}, failure
}

// Join is KEYCTL_JOIN_SESSION_KEYRING. With no name, the keyring is always new.
func (c Caller) Join(name string) (_ Serial, err error) {
	defer c.lock()()
	var ring *key
	here := c.Credentials.UserNamespace.Number()
	for _, k := range c.table.bySerial {
		if name != "" && k.joinable == here && k.description == name && !k.revoked && c.may(ref{key: k}, maySearch) {
			if k == c.session {
				return 0, nil
			}
			ring = k.hold()
			break
		}
	}
	switch {
	case name == "":
		ring, err = c.newRing("_ses", usualPermissions|mayRead<<owner)
	case ring == nil:
		if ring, err = c.newRing(name, usualPermissions|(mayRead|mayLink)<<owner); err == nil {
			ring.joinable = here
		}
	}
	if err != nil {
		return 0, err
	}
	c.table.release(c.session)
	c.session = ring
	return ring.serial, nil
}

// SetRequestRing is KEYCTL_SET_REQKEY_KEYRING. which is one of unix.KEY_REQKEY_DEFL_*.
func (c Caller) SetRequestRing(which Serial) (old Serial, err error) {
	defer c.lock()()
	switch old = c.requested; {
	case which == unix.KEY_REQKEY_DEFL_NO_CHANGE:
		return old, nil
	case which < 0, which == unix.KEY_REQKEY_DEFL_GROUP_KEYRING, which > unix.KEY_REQKEY_DEFL_REQUESTOR_KEYRING:
		return 0, unix.EINVAL
	case which == unix.KEY_REQKEY_DEFL_THREAD_KEYRING, which == unix.KEY_REQKEY_DEFL_PROCESS_KEYRING:
		if _, err := c.special(-which, true); err != nil {
			return 0, err
		}
	}
	c.requested = which
	return old, nil
}
