package workspace

import (
	"fmt"
	"os"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// BenchmarkWorkspace times whole commands. Neither should depend on the size of the tree,
// and diff should grow with the changes.
func BenchmarkWorkspace(b *testing.B) {
	for _, files := range []int{0, 1000, 100_000} {
		l := newLab(b, harness.User{UID: os.Getuid(), GID: os.Getgid()}, harness.Platforms[0])
		l.host(fmt.Sprintf(`for d in $(seq %d); do mkdir $d; for f in $(seq 100); do echo "file $f" > $d/$f; done; done; sync -f .`, files/100))
		measure := func(name string, args ...string) {
			b.Run(fmt.Sprintf("files=%d/%s", files, name), func(b *testing.B) {
				each := l.in(l.project)
				for each.TB = b; b.Loop(); {
					each.redoubt(0, args...)
				}
			})
		}
		measure("start-without", "do", "--", "true")
		measure("start", "do", "--workspace", "w", "--", "true")
		for _, changes := range []int{10, 100, 1000, 10_000} {
			if changes > files {
				break
			}
			l.guest(fmt.Sprintf(`for i in $(seq 0 %d); do echo changed > $((i/100+1))/$((i%%100+1)); done`, changes-1))
			l.equal("the number of changes", len(l.paths(changed)), changes)
			measure(fmt.Sprintf("changes=%d/diff", changes), "diff", "w")
			measure(fmt.Sprintf("changes=%d/start", changes), "do", "--workspace", "w", "--", "true")
		}
	}
}
