package stress

import (
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// stubAttacks are those that need a platform's stub, or its mailboxes and orders.
var stubAttacks = map[string][]string{
	"systrap": {"jumps", "scribbles", "orders", "strays", "stalls", "masks"},
	"ptrace":  {"jumps"},
}

func TestAHostileGuestHarmsOnlyItself(t *testing.T) {
	dir := compile(t, "testdata/hostile/main.c")
	for _, platform := range harness.Platforms {
		for _, attack := range append([]string{"conventions"}, stubAttacks[platform]...) {
			t.Run(platform+"/"+attack, func(t *testing.T) {
				t.Parallel()
				g := startGuest(t, dir, platform)
				g.losesStubs = true
				g.expectOK(attack)
				if *long {
					g.expectOK("deadlines")
				}
			})
		}
	}
}
