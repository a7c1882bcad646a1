package confinement

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/platform/systrap"
)

var update = flag.Bool("update", false, "rewrite the table of the security page")

const page = "../../docs/security.md"

var generated = regexp.MustCompile(`(?s)(<!-- Generated from the filters: [^>]*-->\n\n).*?\n\n`)

// callNames lists what some rules give a verdict on, less what others allow. A star marks
// a call that passes only with certain arguments.
func callNames(rules []filter.Rule, action filter.Action, less ...filter.Rule) string {
	names := syscallNames()
	var list []string
	for _, rule := range rules {
		whole := func(r filter.Rule) bool { return r.Syscall == rule.Syscall && r.Action == action && len(r.When) == 0 }
		switch {
		case rule.Action != action, slices.Contains(filter.Allowed(less), rule.Syscall):
		case slices.ContainsFunc(rules, whole):
			list = append(list, names[rule.Syscall])
		default:
			list = append(list, names[rule.Syscall]+`\*`)
		}
	}
	slices.Sort(list)
	return strings.Join(slices.Compact(list), " ")
}

func surfaceTable() string {
	table := "| Process | Syscalls | gVisor's | Which |\n|---|--:|--:|---|\n"
	row := func(process string, rules []filter.Rule, theirs, which string) {
		table += fmt.Sprintf("| %s | %d | %s | %s |\n", process, len(filter.Allowed(rules)), theirs, which)
	}
	beyond := func(process string, rules []filter.Rule, theirs, base string, less []filter.Rule) {
		row(process, rules, theirs, "Those of "+base+", and "+callNames(rules, filter.Allow, less...))
	}
	stub, runtime := systrap.StubCalls(), filter.Runtime()
	row("A stub of `systrap`", stub, "4", callNames(stub, filter.Allow)+"; and by the Sentry's order, "+callNames(stub, filter.Notify))
	row("Go's runtime, in each process below", runtime, "", callNames(runtime, filter.Allow))

	sentries := [][]filter.Rule{boot.HostCalls(boot.Systrap), boot.HostCalls(boot.Ptrace), boot.HostCalls(boot.KVM)}
	common := slices.DeleteFunc(slices.Clone(sentries[0]), func(r filter.Rule) bool {
		return slices.ContainsFunc(sentries, func(rules []filter.Rule) bool { return !slices.Contains(filter.Allowed(rules), r.Syscall) })
	})
	beyond("Any Sentry", common, "", "the runtime", runtime)
	beyond("The Sentry on `systrap`", sentries[0], "93", "any Sentry", common)
	beyond("The Sentry on `ptrace`", sentries[1], "", "any Sentry", common)
	beyond("The Sentry on `kvm`", sentries[2], "", "any Sentry", common)

	files := gofer.ServerCalls(0)
	beyond("The gofer", files, "50", "the runtime", runtime)
	beyond("The gofer with a workspace", slices.Concat(files, gofer.WorkspaceCalls()), "", "the gofer", files)
	beyond("The gofer with `--host-uds=all`", gofer.ServerCalls(gofer.OpenSockets|gofer.CreateSockets), "", "the gofer", files)
	beyond("The broker", broker.HostCalls(), "", "the runtime", runtime)
	return table
}

func TestThePageShowsTheRealFilters(t *testing.T) {
	text := string(must(os.ReadFile(page))(t))
	if !generated.MatchString(text) {
		t.Fatal(page, "has no place for the table")
	}
	want := generated.ReplaceAllString(text, "${1}"+surfaceTable()+"\n")
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, text); diff != "" {
		t.Errorf("%s is out of date; run go test ./tests/confinement -run Page -update (-filters +page):\n%s", page, diff)
	}
}
