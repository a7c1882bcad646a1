package workspace

import (
	_ "embed"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

//go:embed testdata/change.py
var changeProgram string

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestRandomChanges")
	seedCount = flag.Uint64("seeds", 8, "how many seeds TestRandomChanges tries for each user")
)

// TestRandomChanges makes the same changes in a workspace, over several runs, and directly.
// Every call must have Linux's outcome, and both apply and `git apply` must give Linux's tree.
func TestRandomChanges(t *testing.T) {
	t.Parallel()
	python := harness.SystemTool(t, "python3")
	harness.Tool(t, "git")
	harness.EachUser(t, func(t *testing.T, user harness.User) {
		for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
			t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
				t.Parallel()
				tryRandomChanges(newLab(t, user, harness.Platforms[int(seed/2)%len(harness.Platforms)]), python, seed)
			})
		}
	})
}

func tryRandomChanges(l *lab, python string, seed uint64) {
	// Applying parts hard links, so a seed has either those or applies between its runs.
	random, withLinks := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
	args := func(round, steps int) []string {
		return []string{"-IS", "-c", changeProgram, fmt.Sprint(seed, "/", round), fmt.Sprint(steps), fmt.Sprint(withLinks && round > 0)}
	}
	l.host(`mkdir -p a/a/a b; for f in a/a/a/a a/a/b a/b a/c b/a b/c c; do seq 30 > $f; done`)
	l.expect(0, l.command(python, args(0, 30)...))
	direct := l.twin("direct")
	inGuest := func(args []string) *exec.Cmd {
		return l.redoubtCommand(slices.Concat([]string{"do", "--workspace", "w", "--", python}, args)...)
	}
	for round := 1; round <= 3; round++ {
		before := l.tree()
		want := direct.expect(0, direct.command(python, args(round, 40)...))
		l.equal(fmt.Sprint("round ", round), l.expect(0, inGuest(args(round, 40))), want)
		l.equal("the host's tree after a run", l.tree(), before)
		if paths := slices.Sorted(maps.Keys(direct.tree())); !withLinks && len(paths) > 0 {
			l.redoubt(0, "apply", "w", paths[random.IntN(len(paths))])
		}
	}

	if patch := l.redoubt(0, "diff", "--binary", "w"); strings.Contains(patch, "diff --git") && !foldersSwapWithFiles(l.tree(), direct.tree()) {
		patched := l.twin("patched")
		patched.host("chmod -R u+w .")
		cmd := patched.command("git", "apply", "--whitespace=nowarn")
		cmd.Stdin = strings.NewReader(patch)
		patched.expect(0, cmd)
		l.equal("the tree after git apply", asGitSees(patched.tree()), asGitSees(direct.tree()))
	}

	l.redoubt(0, "apply", "w")
	l.equal("the tree after apply", l.tree(), direct.tree())
	l.isSpent()
}

// foldersSwapWithFiles finds what git cannot apply: a symlink or a file in the place of a
// folder that has folders, or the other way round.
func foldersSwapWithFiles(before, after map[string]string) bool {
	for path, old := range before {
		if fresh, ok := after[path]; ok && (old[0] == 'd') != (fresh[0] == 'd') {
			return true
		}
	}
	return false
}

// asGitSees drops folders, and all of a mode but the type and the owner's right to execute.
func asGitSees(tree map[string]string) map[string]string {
	files := map[string]string{}
	for path, file := range tree {
		if file[0] != 'd' {
			files[path] = file[:1] + file[3:4] + file[len("-rwxrwxrwx"):]
		}
	}
	return files
}
