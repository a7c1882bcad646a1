package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

// table returns the cells of the table under a heading of docs/oci.md.
func table(t *testing.T, heading string) (rows [][]string) {
	page, err := os.ReadFile("../../docs/oci.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "|") {
			rows = append(rows, strings.Split(line, "|")[1:])
		}
	}
	if len(rows) < 3 {
		t.Fatalf("no table under %q", heading)
	}
	return rows[2:]
}

// names returns the commands or the flags in a cell, in order.
func names(cell string) (all []string) {
	for _, match := range regexp.MustCompile("`(?:--)?([^`]+)`").FindAllStringSubmatch(cell, -1) {
		all = append(all, match[1])
	}
	return all
}

func honoured(flags *pflag.FlagSet) (all []string) {
	for _, flag := range visible(flags) {
		all = append(all, flag.Name)
	}
	return all
}

func TestDocsHaveEveryCommandAndFlag(t *testing.T) {
	root := new(cli).commands()
	actual, documented := map[string][]string{"": honoured(root.PersistentFlags())}, map[string][]string{}
	for _, command := range root.Commands() {
		if !strings.HasPrefix(command.Name(), "__") {
			actual[command.Name()] = honoured(command.LocalFlags())
		}
	}
	for _, row := range table(t, "Commands") {
		flags := names(row[1])
		if at := slices.Index(flags, "do"); at >= 0 { // "and those of `do` but ..."
			shared := slices.DeleteFunc(slices.Clone(documented["do"]), func(name string) bool { return slices.Contains(flags[at:], name) })
			flags = append(flags[:at], shared...)
		}
		documented[names(row[0])[0]] = flags
	}
	for _, row := range table(t, "Global flags") {
		documented[""] = append(documented[""], names(row[0])...)
	}
	for _, flags := range documented {
		slices.Sort(flags)
	}
	if diff := cmp.Diff(actual, documented); diff != "" {
		t.Errorf("-program +docs:\n%s", diff)
	}
}

func TestDocsSayWhatBecomesOfForeignFlags(t *testing.T) {
	rows := table(t, "Flags that Redoubt does not act on")
	if len(rows) != len(foreign) {
		t.Fatalf("%d rows, want %d", len(rows), len(foreign))
	}
	for i, f := range foreign {
		treatment := " Notice."
		if f.silent {
			treatment = " Accepted."
		} else if f.refusal != "" {
			treatment = " Refused: " + f.refusal + "."
		}
		if row := rows[i]; !slices.Equal(names(row[0]), strings.Fields(f.commands)) ||
			!slices.Equal(names(row[1]), strings.Fields(strings.ReplaceAll(f.names, "=", ""))) || !strings.HasPrefix(row[2], treatment) {
			t.Errorf("row %q does not describe %+v", row, f)
		}
	}
}
