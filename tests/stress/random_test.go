package stress

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var (
	firstRound = flag.Uint64("round", 0, "the first round of random syscalls; under -long, 0 takes one from the clock")
	randomTime = flag.Duration("random-time", 20*time.Minute, "how long -long makes random syscalls on each platform")
)

// The short form is a count of rounds, so that it does the same on any machine.
const shortRounds, roundsPerSample = 104, 13

func TestRandomSyscallsLeaveTheSentryWhole(t *testing.T) {
	t.Parallel()
	dir, first := compile(t, "testdata/random/main.c"), *firstRound
	if *long && first == 0 {
		first = uint64(time.Now().Unix()) << 20
	}
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) {
			t.Parallel()
			g, start := startGuest(t, dir, platform), time.Now()
			var samples []footprint
			var rounds, made, succeeded, kinds uint64
			for ; rounds < shortRounds || *long && time.Since(start) < *randomTime; rounds++ {
				_, err := fmt.Sscan(g.ask(strconv.FormatUint(first+rounds, 10)), &made, &succeeded, &kinds)
				harness.Check(t, err)
				if rounds%roundsPerSample == 0 {
					samples = append(samples, g.footprint())
				}
			}
			quarter := len(samples) / 4
			early, late := least(samples[quarter:2*quarter]), least(samples[len(samples)-quarter:])
			t.Logf("%d rounds from %d: %d calls, of which %d succeeded, to %d different syscalls", rounds, first, made, succeeded, kinds)
			t.Logf("the Sentry in the second quarter: %+v; in the last: %+v", early, late)
			if late.outgrows(early) {
				t.Error("the Sentry has grown")
			}
			if succeeded < made/10 || kinds < 150 {
				t.Error("too few calls succeed for the arguments to be plausible")
			}
		})
	}
}
