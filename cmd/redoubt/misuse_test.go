package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSlipsGetASuggestion(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if err := os.WriteFile(filepath.Join(os.Getenv("PATH"), "python3"), nil, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"rnu", 2, `unknown command "rnu" (did you mean run?); see`},
		{"od --workspace fix -- make", 2, `unknown command "od" (did you mean do?)`},
		{"docter", 2, "(did you mean doctor?)"},
		{"DO", 2, "(did you mean do?)"},
		{"workspace", 2, "(did you mean workspaces?)"},
		{"sta", 2, "(did you mean state or start?)"},
		{"rm web", 2, "(did you mean delete?)"},
		{"check", 2, "(did you mean policy check?)"},
		{"version", 2, "(did you mean --version?)"},
		{"python3 -c 1", 2, "(did you mean `redoubt do -- python3`?)"},
		{"xyzzy", 2, `unknown command "xyzzy"; see`},
		{"policy chekc", 2, `unknown command "chekc" (did you mean check?)`},
		{"policy chek --json", 2, `unknown command "chek" (did you mean check?)`},
		{"images prnue --unused-for 1h", 2, "(did you mean prune?)"},
		{"images remove debian", 2, "(did you mean rm?)"},
		{"rmi debian", 2, "(did you mean images?)"},
		{"images prune --unused-for 7d", 2, "(use a time such as 90s, 15m or 168h)"},
		{"exec -it web sh", 2, "(did you mean -t?)"},
		{"surface dif a b", 2, "(did you mean diff?)"},
		{"surface trace.jsonl --fromat json", 2, "(did you mean --format?)"},
		{"do --worksapce fix -- make", 125, "unknown flag: --worksapce (did you mean --workspace?); see `redoubt do --help`"},
		{"do --allow=pypi.org make", 125, "(did you mean --allow-host?)"},
		{"-entwork=none list", 2, "(did you mean --network?)"},
		{"--strcae do -- true", 2, "(did you mean --strace?)"},
		{"list --hlep", 2, "(did you mean --help?)"},
		{"list --stacks", 2, "(it goes after `redoubt debug`)"},
		{"list --gsoo", 2, "unknown flag: --gsoo; see"},
		{"list -z", 2, "in -z; see"},
		{"do -e A=b -- make", 125, "in -e (did you mean --entrypoint or --env?)"},
		{"-V", 2, "(did you mean --version?)"},
		{"run -- uname -a", 2, "(`redoubt do` runs a program or an image)"},
		{"install -- --entwork=none", 2, "(did you mean --network?)"},
	} {
		if _, status, err := typed(c.line); status != c.status || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %d, %v; want %d, %s", c.line, status, err, c.status, c.want)
		}
	}
}

func TestHelpOnASlipGetsASuggestion(t *testing.T) {
	for _, line := range []string{"help rnu", "rnu --help"} {
		if text, status, _ := typed(line); status != 0 || !strings.HasSuffix(text, "no help for \"rnu\" (did you mean run?)\n") {
			t.Errorf("%s gives %d and:\n%s", line, status, text)
		}
	}
}
