package kernel

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

func TestMemoryIsNotJudgedByTheProgramThatFollowsIt(t *testing.T) {
	secret, open := new(mm.AddressSpace), new(mm.AddressSpace)
	secret.Hold()
	open.Hold()
	looker, target := new(Task), &Task{process: new(Process), memory: secret}
	if _, err := looker.HoldMemoryOf(target, func(*Task) bool { return false }); err != unix.EPERM {
		t.Errorf("a refusal gave %v, want EPERM", err)
	}
	got, err := looker.HoldMemoryOf(target, func(*Task) bool {
		target.memory = open // it executes a program without privilege just before the check
		return true
	})
	if err != nil || got != open || secret.Users() != 1 {
		t.Errorf("got the new memory: %t, with %v; the old has %d users, want 1", got == open, err, secret.Users())
	}
}
