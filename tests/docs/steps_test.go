package docs

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A step is a command to type, and what must come of it.
type step struct {
	command string
	status  int
	output  string
	// shown says that the page shows the output, though it may be empty.
	shown bool
}

// steps returns the block's own commands, but for those that are skipped.
func (b block) steps() ([]step, error) {
	reader := b.marks.pipe
	if reader == "" && b.language == "toml" {
		reader = checkPolicy(b.text)
	}
	if reader != "" {
		return []step{{command: fmt.Sprintf("{ %s; } <<'BLOCK'\n%sBLOCK\n", reader, b.text), status: b.marks.status}}, nil
	}
	steps, err := split(b.text, b.language == "console")
	if err != nil {
		return nil, err
	}
	for _, start := range b.marks.skipped {
		if !slices.ContainsFunc(steps, func(s step) bool { return strings.HasPrefix(s.command, start) }) {
			return nil, fmt.Errorf("no command begins with %q", start)
		}
	}
	steps = slices.DeleteFunc(steps, func(s step) bool { return b.marks.skips(s.command) })
	if len(steps) > 0 {
		steps[len(steps)-1].status = b.marks.status
	}
	return steps, nil
}

var policyName = regexp.MustCompile(`^# (\S+\.toml)\n`)

// checkPolicy returns a command that also saves the policy under the name in its first line, where later examples find it.
func checkPolicy(policy string) string {
	path := "~/policy.toml"
	if name := policyName.FindStringSubmatch(policy); name != nil {
		path = name[1]
	}
	return fmt.Sprintf("install -D -m 644 /dev/stdin %s && redoubt policy check %[1]s", path)
}

// split cuts a script into commands, or a transcript into commands and their output.
func split(text string, transcript bool) (steps []step, err error) {
	command := ""
	for line := range strings.Lines(text) {
		typed, prompted := strings.CutPrefix(line, "$ ")
		switch trimmed := strings.TrimSpace(line); {
		case command != "":
			command += line
		case transcript && prompted:
			command = typed
		case transcript && len(steps) == 0:
			return nil, fmt.Errorf("%q comes before the first command", line)
		case transcript:
			steps[len(steps)-1].output += line
		case trimmed != "" && trimmed[0] != '#':
			command = line
		}
		if command != "" && isWhole(command) {
			steps, command = append(steps, step{command: command, shown: transcript}), ""
		}
	}
	if command != "" {
		return nil, fmt.Errorf("%q is not a whole command", command)
	}
	return steps, nil
}

// isWhole asks bash, which only warns of an unfinished here-document.
func isWhole(command string) bool {
	complaint, err := exec.Command("bash", "-nc", command).CombinedOutput()
	return err == nil && len(complaint) == 0 && !strings.HasSuffix(command, "\\\n")
}

// matches compares lines, but for the spaces that end them. In the pattern,
// "..." stands for any text within a line, or alone for any number of lines.
func matches(pattern, text string) bool {
	expression := "^"
	for line := range strings.Lines(pattern) {
		if line = strings.TrimRight(line, " \n"); line == "..." {
			expression += `(.*\n)*`
		} else {
			expression += strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + ` *\n`
		}
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return regexp.MustCompile(expression + "$").MatchString(text)
}

func TestScriptsAreCutIntoCommands(t *testing.T) {
	want := []string{"a \\\n  b\n", "cat <<E\n\n# kept\nE\n", "echo 'c\nd'\n", "e &&\n  f\n", "for g in h; do\n  i\ndone\n"}
	steps, err := split("# dropped\n\n"+strings.Join(want, ""), false)
	if err != nil || !slices.EqualFunc(steps, want, func(s step, command string) bool { return s == step{command: command} }) {
		t.Errorf("got %+v, %v", steps, err)
	}
}

func TestOutputIsComparedWhole(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"", "", true},
		{"", "a\n", false},
		{"a\n", "a  ", true},
		{"a\n", "a\nb\n", false},
		{"b\n", "a\nb\n", false},
		{"a.c\n", "abc\n", false},
		{"...\nc\n", "c\n", true},
		{"...\nc\n", "a\nb\nc\n", true},
		{"a ... d\n", "a b c d\n", true},
		{"a ... d\n", "a b\nc d\n", false},
	} {
		if matches(c.pattern, c.text) != c.want {
			t.Errorf("%q against %q: want %v", c.pattern, c.text, c.want)
		}
	}
}
