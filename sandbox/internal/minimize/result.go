package minimize

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A Result is what a search found.
type Result struct {
	Syscalls     []Syscall
	Trials, Runs int
	Timeout      time.Duration

	profile surface.Needs
}

// A Syscall is one that the workload called.
type Syscall struct {
	Name string
	// Denied and Faked are why the trial of this syscall alone failed, or empty.
	Denied, Faked string
	// Fallback says that it was called only once others were removed, and so was not tried alone.
	Fallback bool
	// Together is what the confirmed combination does to it. It is empty if it is needed.
	Together trace.Mark
}

// ways are those in which it can be removed alone.
func (s Syscall) ways() (ways []trace.Mark) {
	if s.Denied == "" && !s.Fallback {
		ways = append(ways, trace.Denied)
	}
	if s.Faked == "" && !s.Fallback {
		ways = append(ways, trace.Faked)
	}
	return ways
}

func (s Syscall) verdict() string {
	switch {
	case s.Together == trace.Denied:
		return "deny"
	case s.Together == trace.Faked:
		return "fake"
	case len(s.ways()) > 0:
		return "needed once others are removed"
	}
	return "needed"
}

// WriteTable writes the result for people.
func (r *Result) WriteTable(w io.Writer) error {
	out := bufio.NewWriter(w)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SYSCALL\tDENIED ALONE\tFAKED ALONE\tTOGETHER")
	var used, neededAlone int
	together := map[trace.Mark][]string{}
	for _, s := range slices.SortedStableFunc(slices.Values(r.Syscalls), func(a, b Syscall) int { return cmp.Compare(a.Together, b.Together) }) {
		together[s.Together] = append(together[s.Together], s.Name)
		if s.Fallback {
			fmt.Fprintf(table, "%s\t-\t-\t%s (a fallback)\n", s.Name, s.verdict())
			continue
		}
		if used++; len(s.ways()) == 0 {
			neededAlone++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Name, cmp.Or(s.Denied, "works"), cmp.Or(s.Faked, "works"), s.verdict())
	}
	_ = table.Flush() // out keeps the error.
	fmt.Fprintf(out, "\nUsed: %d   Needed, each tried alone: %d\n", used, neededAlone)
	fmt.Fprintf(out, "Together: %d needed, %d denied, %d faked   Confirming runs: %d\n",
		len(together[""]), len(together[trace.Denied]), len(together[trace.Faked]), r.Runs)
	fmt.Fprintf(out, "Trials: %d, of up to %v each\n", r.Trials, r.Timeout)
	var flags []string
	for _, flag := range []trace.Mark{trace.Denied, trace.Faked} {
		for _, name := range together[flag] {
			flags = append(flags, ruleFlag(name, flag))
		}
	}
	if len(flags) > 0 {
		fmt.Fprintln(out, "To repeat it:", strings.Join(flags, " "))
	}
	return out.Flush()
}

// WriteCSV writes the dyn.csv of Loupe's database: a line for every number up to the
// last, with each syscall tried alone. At most one of the last three columns is Y.
func (r *Result) WriteCSV(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "# syscall, used, works faked, works stubbed, works both")
	next := 0
	for _, d := range syscalls.List() {
		for ; next < int(d.Number); next++ {
			fmt.Fprintf(out, "%d,N,N,N,N\n", next)
		}
		at := slices.IndexFunc(r.Syscalls, func(s Syscall) bool { return s.Name == d.Name && !s.Fallback })
		columns := "N,N,N,N"
		switch {
		case at < 0:
		case len(r.Syscalls[at].ways()) == 2:
			columns = "Y,N,N,Y"
		case r.Syscalls[at].Faked == "":
			columns = "Y,Y,N,N"
		case r.Syscalls[at].Denied == "":
			columns = "Y,N,Y,N"
		default:
			columns = "Y,N,N,N"
		}
		fmt.Fprintf(out, "%d,%s\n", next, columns)
		next++
	}
	return out.Flush()
}

// WriteProfile writes a seccomp profile that leaves out what can be denied.
func (r *Result) WriteProfile(w io.Writer) error { return r.profile.WriteProfile(w) }
