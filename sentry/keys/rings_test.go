package keys

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

func TestAUsersKeyringsEndWithTheirNamespace(t *testing.T) {
	var table Table
	user := auth.New(1000, 1000)
	ns, err := user.NewUserNamespace(1)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (Caller{table.NewRings(), user.Enter(ns)}).ID(unix.KEY_SPEC_USER_KEYRING, true); err != nil {
		t.Fatal(err)
	}
	charged := func() int {
		table.mu.Lock()
		defer table.mu.Unlock()
		return table.used[user.RealUID].keys
	}
	if got := charged(); got != 2 {
		t.Fatalf("the user has %d keys, want 2", got)
	}
	runtime.KeepAlive(ns)
	for deadline := time.Now().Add(time.Minute); charged() > 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("they still count against the user")
		}
	}
}
