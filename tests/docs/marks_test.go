package docs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// reasons are why a block or a command may be left out.
var reasons = []string{"engine", "install", "benchmark", "suite", "synopsis", "text"}

// marks are what the comments above a block say.
type marks struct {
	// skipped has the beginnings of the commands to leave out. "" is the whole block.
	skipped        []string
	given, needs   []string
	status         int
	slow, checkout bool
	from, pipe     string
}

func (m *marks) add(mark string) (err error) {
	verb, rest := strings.TrimSpace(mark), ""
	if end := strings.IndexAny(verb, " \n"); end >= 0 {
		verb, rest = verb[:end], strings.TrimSpace(verb[end:])
	}
	switch {
	case verb == "skip":
		reason, command, _ := strings.Cut(rest, ":")
		if !slices.Contains(reasons, reason) {
			return fmt.Errorf("%q is not a reason to skip; those are %s", reason, strings.Join(reasons, ", "))
		}
		m.skipped = append(m.skipped, strings.TrimSpace(command))
	case verb == "given" && rest != "":
		m.given = append(m.given, rest)
	case verb == "needs" && rest != "":
		m.needs = append(m.needs, strings.Fields(rest)...)
	case verb == "from" && rest != "":
		m.from = rest
	case verb == "pipe" && rest != "":
		m.pipe = rest
	case verb == "status":
		m.status, err = strconv.Atoi(rest)
	case verb == "slow" && rest == "":
		m.slow = true
	case verb == "checkout" && rest == "":
		m.slow, m.checkout = true, true
	default:
		return fmt.Errorf("%q is not a mark that BUILD.md lists", strings.TrimSpace(mark))
	}
	return err
}

func (m marks) skips(command string) bool {
	return slices.ContainsFunc(m.skipped, func(start string) bool { return strings.HasPrefix(command, start) })
}

// runs says whether TestExamples takes the block.
func (b block) runs() bool {
	typed := b.marks.pipe != "" || slices.Contains([]string{"sh", "console", "toml"}, b.language)
	return typed && !b.marks.skips("") && b.marks.from == ""
}

// check does what can be done without running the block.
func (b block) check() error {
	switch {
	case b.marks.from != "":
		source, err := os.ReadFile(filepath.Join(repository, b.marks.from))
		if err == nil && !matches("...\n"+unindented(b.text)+"...\n", unindented(string(source))) {
			err = fmt.Errorf("%s does not have these lines", b.marks.from)
		}
		return err
	case b.marks.skips(""):
		return nil
	case b.language == "json" && !b.runs():
		for values := json.NewDecoder(strings.NewReader(b.text)); ; {
			if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	case b.runs():
		_, err := b.steps()
		return err
	}
	return fmt.Errorf("nothing tests a block in the language %q: give it one of the marks in BUILD.md", b.language)
}

// unindented leaves out empty lines too.
func unindented(code string) (lines string) {
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			lines += strings.Join(words, " ") + "\n"
		}
	}
	return lines
}

func (p page) check() []string {
	faults := p.faults
	for _, b := range p.blocks {
		if err := b.check(); err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", b.where, err))
		}
	}
	return faults
}

func TestEveryBlockIsTestedOrHasAReason(t *testing.T) {
	for _, p := range pages(t) {
		for _, fault := range p.check() {
			t.Error(fault)
		}
	}
}

func TestMistakesInAPageAreFound(t *testing.T) {
	for source, want := range map[string]string{
		"```\ntext\n```\n":                                         `page.md:1: nothing tests a block in the language ""`,
		"- item\n\n  ```go\n  f()\n  ```\n":                        `page.md:3: nothing tests a block in the language "go"`,
		"    indented\n":                                           "put it in a fence",
		"```json\n{\"a\": }\n```\n":                                "invalid character",
		"```sh\necho 'open\n```\n":                                 "is not a whole command",
		"```console\noutput\n```\n":                                "before the first command",
		"<!-- test: skip lazy -->\n```sh\nls\n```\n":               "not a reason",
		"<!-- test: quick -->\n```sh\nls\n```\n":                   "not a mark",
		"<!-- test: skip engine: docker -->\n```sh\nls\n```\n":     `no command begins with "docker"`,
		"<!-- test: skip engine -->\n\nProse.\n\n```sh\nls\n```\n": "no block follows",
		"<!-- test: from go.mod -->\n```\nmodule other\n```\n":     "does not have these lines",
	} {
		if got := parse("page.md", []byte(source)).check(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}
