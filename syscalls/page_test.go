package syscalls

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

var update = flag.Bool("update", false, "rewrite the end of the compatibility page")

const (
	page    = "../docs/compatibility.md"
	heading = "## Syscalls\n\n<!-- Generated from the syscall table: go test ./syscalls -update -->\n\n"
)

func describeTable() string {
	var partial strings.Builder
	names, count := map[string][]string{}, map[Support]int{}
	for _, d := range List() {
		count[d.Support]++
		switch d.Support {
		case Partial:
			fmt.Fprintf(&partial, "| `%s` | %s |\n", d.Name, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(d.Limits))
		case Full:
			names[""] = append(names[""], d.Name)
		case Unsupported:
			errno := unix.ErrnoName(refusal(d.Number))
			names[errno] = append(names[errno], d.Name)
		}
	}
	list := func(key string) string { return "`" + strings.Join(names[key], "`, `") + "`" }
	text := fmt.Sprintf("%d have a handler: %d in full, and %d in part.\n\n", count[Full]+count[Partial], count[Full], count[Partial])
	text += "### Not implemented\n\n| Error | Syscalls |\n|---|---|\n"
	for _, errno := range []string{"EPERM", "EACCES", "ENOSYS"} {
		text += fmt.Sprintf("| `%s` | %s |\n", errno, list(errno))
	}
	return text + "\n### In part\n\n| Syscall | What is left out |\n|---|---|\n" + partial.String() + "\n### In full\n\n" + list("") + "\n"
}

func TestTheCompatibilityPageFollowsTheTable(t *testing.T) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	prose, generated, _ := strings.Cut(string(text), heading)
	if *update {
		if err := os.WriteFile(page, []byte(prose+heading+describeTable()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(describeTable(), generated); diff != "" {
		t.Errorf("%s is out of date; run go test ./syscalls -update (-table +page):\n%s", page, diff)
	}
}
