package auth

import (
	"testing"

	"golang.org/x/sys/unix"
)

const (
	chown   CapSet = 1 << unix.CAP_CHOWN
	kill    CapSet = 1 << unix.CAP_KILL
	setpcap CapSet = 1 << unix.CAP_SETPCAP
	some           = chown | kill | setpcap
)

func user(uid UID, edit func(*Credentials)) *Credentials {
	c := New(uid, GID(uid))
	c.Bounding = some
	if edit != nil {
		edit(c)
	}
	return c
}

func TestExecGivesTheIdentityAndCapabilitiesThatLinuxDoes(t *testing.T) {
	ambient := func(c *Credentials) { c.Permitted, c.Inheritable, c.Ambient = kill, kill, kill }
	confined := func(c *Credentials) { c.NoNewPrivs = true }
	for _, test := range []struct {
		name                 string
		before               *Credentials
		owner, effectiveUID  UID
		permitted, effective CapSet
		secure               bool
	}{
		{"root regains the bounding set", user(0, nil), NoUID, 0, some, some, false},
		{"no_new_privs keeps root from regaining it", user(0, confined), NoUID, 0, 0, 0, false},
		{"SECBIT_NOROOT makes root ordinary", user(0, func(c *Credentials) { c.SecureBits = secureNoRoot }), NoUID, 0, 0, 0, false},
		{"root running another user's program", user(0, nil), 7, 7, some, 0, true},
		{"a user loses permitted capabilities", user(5, func(c *Credentials) { c.Permitted = some }), NoUID, 5, 0, 0, false},
		{"ambient capabilities survive", user(5, ambient), NoUID, 5, kill, kill, false},
		{"a set-user-ID program drops them", user(5, ambient), 7, 7, 0, 0, true},
		{"set-user-ID root", user(5, nil), 0, 0, some, some, true},
		{"no_new_privs ignores set-user-ID", user(5, confined), 0, 5, 0, 0, false},
	} {
		got, secure, _ := test.before.AfterExec(Grant{UID: test.owner, GID: NoGID})
		if got.EffectiveUID != test.effectiveUID || got.SavedUID != test.effectiveUID || got.FSUID != test.effectiveUID ||
			got.RealUID != test.before.RealUID || got.Permitted != test.permitted || got.Effective != test.effective || secure != test.secure {
			t.Errorf("%s: got %+v, secure %v", test.name, *got, secure)
		}
	}
}

func TestLockedSecureBitsStay(t *testing.T) {
	const keep = uint64(secureKeepCaps)
	const locked = keep | keep<<1
	c, err := user(0, func(c *Credentials) { c.Effective = setpcap }).SetSecureBits(locked)
	if err != nil {
		t.Fatal(err)
	}
	for _, bits := range []uint64{0, keep, keep << 1, locked | 1<<32} {
		if _, err := c.SetSecureBits(bits); err != unix.EPERM {
			t.Errorf("SetSecureBits(%#x) = %v, want EPERM", bits, err)
		}
	}
	if _, err := c.SetKeepCaps(false); err != unix.EPERM {
		t.Errorf("SetKeepCaps = %v, want EPERM", err)
	}
	if _, err := c.SetSecureBits(locked | uint64(secureNoRoot)); err != nil {
		t.Errorf("setting an unlocked bit: %v", err)
	}
}

func TestAmbientCapabilitiesMustBePermittedAndInheritable(t *testing.T) {
	before := user(5, func(c *Credentials) { c.Permitted, c.Inheritable = some, kill })
	if _, err := before.RaiseAmbient(unix.CAP_CHOWN); err != unix.EPERM {
		t.Errorf("raising one that is not inheritable = %v, want EPERM", err)
	}
	raised, err := before.RaiseAmbient(unix.CAP_KILL)
	if err != nil || raised.Ambient != kill || before.Ambient != 0 {
		t.Fatalf("RaiseAmbient = %+v, %v, and left %+v", raised, err, before)
	}
	if after, err := raised.SetCapabilities(0, chown, kill); err != nil || after.Ambient != 0 {
		t.Errorf("after dropping it from the permitted set: %+v, %v", after, err)
	}
}
