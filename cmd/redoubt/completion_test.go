package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestCompletions(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for name, mode := range map[string]os.FileMode{"python3": 0o755, "python.txt": 0o644, "perl": 0o755} {
		if err := os.WriteFile(filepath.Join(os.Getenv("PATH"), name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	const files, folders, nothing = cobra.ShellCompDirectiveDefault, cobra.ShellCompDirectiveFilterDirs, cobra.ShellCompDirectiveNoFileComp
	for _, c := range []struct {
		line, want string
		otherwise  cobra.ShellCompDirective
	}{
		{"pol", "policy", nothing},
		{"policy ", "check", nothing},
		{"help policy ", "check", nothing},
		{"help hel", "help", nothing},
		{"completion ", "bash zsh fish", nothing},
		{"--platform ", "systrap ptrace kvm", nothing},
		{"run --network=h", "host", nothing},
		{"--overlay2 ", "none root:memory all:memory", nothing},
		{"do --pull ", "missing always never", nothing},
		{"list -f ", "table json", nothing},
		{"surface --format ", "table json csv seccomp html", nothing},
		{"surface --stop TE", "TERM", nothing},
		{"do --deny read,geteu", "read,geteuid", nothing},
		{"do --allow-host ", "", nothing},
		{"do --read ", "", files},
		{"run --bundle ", "", folders},
		{"do py", "python3", files},
		{"do -- python3 --ver", "", files},
		{"exec web py", "", nothing},
		{"kill web KI", "KILL", nothing},
		{"kill web KILL ", "", nothing},
		{"diff fix a ", "", files},
		{"surface ", "diff", files},
		{"doctor ", "", nothing},
	} {
		var out strings.Builder
		var program cli
		root := program.commands()
		root.SetOut(&out)
		root.SetErr(new(strings.Builder))
		_, err := program.execute(root, strings.Split(cobra.ShellCompNoDescRequestCmd+" "+c.line, " "))
		want := strings.TrimSpace(fmt.Sprintf("%s :%d", c.want, c.otherwise))
		if got := strings.Join(strings.Fields(out.String()), " "); got != want || err != nil {
			t.Errorf("%q: got %q (%v), want %q", c.line, got, err, want)
		}
	}
}
