package workspace

import (
	"bufio"
	"io"
	"strings"
	"testing"
)

// interleave runs a script on the host between two that a guest runs in one go. It returns the last one's output.
func (l *lab) interleave(first, onHost, second string) string {
	l.Helper()
	cmd := l.guestCommand(first + "\necho ready; read go\n" + second)
	var errs strings.Builder
	cmd.Stderr = &errs
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		l.Fatal(err)
	}
	out := bufio.NewReader(pipe)
	if _, err := out.ReadString('\n'); err == nil {
		l.host(onHost)
		_, _ = io.WriteString(in, "\n") // Wait tells if the guest has gone.
	}
	text, _ := io.ReadAll(out)
	if err := cmd.Wait(); err != nil {
		l.Fatalf("%v\n%s%s", err, text, &errs)
	}
	return string(text)
}

func TestTheGuestFollowsAFileThatTheHostReplaces(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`echo old | tee touched written`)
		seen := l.interleave(`touch touched; echo guest >> written`, `for f in touched written; do echo saved > new; mv new $f; done`,
			`cat touched; stat -c %s touched; echo guest >> touched; cp --preserve=xattr written /tmp/copy; cat touched written`)
		l.equal("what the guest saw", seen, "saved\n6\nsaved\nguest\nold\nguest\n")
		l.equal("the conflicts", l.paths(conflicted), []string{"touched", "written"})
	})
}

func TestNoWriteIsLostInAFolderThatTheHostReplaces(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`for d in walked entered passed; do mkdir -p $d/in; echo old > $d/in/f; done`)
		const replace = `mv $d $d.old; mkdir -p $d/in; echo new > $d/in/f`
		l.interleave(`touch walked/in/made`, `d=walked; `+replace, `echo guest >> walked/in/f`)
		// A program that stands in the folder may be refused, but not deceived.
		l.interleave(`cd entered/in; touch made`, `d=entered; `+replace, `echo guest >> f || echo guest >> f`)
		l.interleave(`cd passed/in`, `d=passed; `+replace, `not sh -c 'echo guest >> f'`)
		l.redoubt(0, "apply", "w")
		l.equal("the host's files", l.host(`cat walked/in/f entered/in/f passed/in/f *.old/in/f | xargs`), "new guest new guest new old old old\n")
	})
}
