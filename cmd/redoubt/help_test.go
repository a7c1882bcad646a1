package main

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// typed runs a command line, and returns what it prints and its error.
func typed(line string) (out string, status int, err error) {
	var c cli
	var text strings.Builder
	root := c.commands()
	root.SetOut(&text)
	root.SetErr(&text)
	status, err = c.execute(root, strings.Fields(line))
	return text.String(), status, err
}

// invocations returns the arguments of each call of redoubt in a shell's text.
func invocations(script string) (all [][]string) {
	word := regexp.MustCompile(`#.*|(?:'[^']*'|"[^"]*"|[^\s|&;<>()'"])+|\S`)
	quoted := regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		inside := false
		for _, w := range word.FindAllString(line, -1) {
			switch {
			case strings.ContainsAny(w[:1], "#|&;<>()"):
				inside = false
			case inside:
				all[len(all)-1] = append(all[len(all)-1], quoted.ReplaceAllString(w, "$1$2"))
			case w == "redoubt":
				all, inside = append(all, []string{}), true
			}
		}
	}
	return all
}

// parse takes a command line through every check, but does not run it.
func parse(args []string) (path string, err error) {
	var c cli
	root := c.commands()
	root.SetOut(io.Discard)
	for _, command := range family(root) {
		command.Run, command.RunE = func(command *cobra.Command, _ []string) { path = command.CommandPath() }, nil
	}
	_, err = c.execute(root, args)
	return path, err
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range family(new(cli).commands()) {
		shown := false
		for _, args := range invocations(command.Example) {
			path, err := parse(args)
			if err != nil {
				t.Errorf("%s: the example %q: %v", command.CommandPath(), args, err)
			}
			shown = shown || strings.HasPrefix(path+" ", command.CommandPath()+" ")
		}
		if !shown {
			t.Errorf("%s has no example of itself", command.CommandPath())
		}
	}
}

func TestMistakenExamplesAreFound(t *testing.T) {
	mistakes := invocations(`  # redoubt list
  sudo redoubt --no-such-flag kvm list | less
  redoubt kill web NOSIG && redoubt list --format 'a b'
  source <(redoubt completion csh)
  redoubt minimize \
      ls
  redoubt --network=bridge list; redoubt surface diff one`)
	if len(mistakes) != 7 || !slices.Equal(mistakes[2], []string{"list", "--format", "a b"}) {
		t.Fatalf("found %q", mistakes)
	}
	for _, args := range mistakes {
		if _, err := parse(args); err == nil {
			t.Errorf("%q parses", args)
		}
	}
}

func TestHelpLeadsWithExamples(t *testing.T) {
	for _, command := range family(new(cli).commands()) {
		path := strings.TrimPrefix(command.CommandPath(), "redoubt")
		text, status, _ := typed(path + " --help")
		if _, rest, _ := strings.Cut(text, "\n\n"); status != 0 || !strings.HasPrefix(rest, "Examples:\n") {
			t.Errorf("%s --help gives %d and:\n%s", path, status, text)
		}
		if other, _, _ := typed("help " + path); other != text {
			t.Errorf("help%s differs:\n%s", path, other)
		}
		for _, flag := range visible(command.LocalFlags()) {
			if !strings.Contains(text, " --"+flag.Name) {
				t.Errorf("%s --help lacks --%s", path, flag.Name)
			}
		}
		if strings.Contains(text, command.Flag("overlay2").Usage[len("`mounts`"):]) {
			t.Errorf("%s --help explains the global flags", path)
		}
	}
}

func TestANewcomerSeesDoFirst(t *testing.T) {
	root := new(cli).commands()
	if example, listed := invocations(root.Example)[0][0], commandGroups(root)[0].commands[0].Name(); example != "do" || listed != "do" {
		t.Errorf("the first example is of %s, and the first command is %s", example, listed)
	}
}
