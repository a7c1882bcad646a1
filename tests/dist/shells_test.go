package dist

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// completers print what a shell offers for the line in $LINE, a word a line.
var completers = map[string][]string{
	"bash": {"--norc", "-c", `. /usr/share/bash-completion/bash_completion; source <(redoubt completion bash)
		COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_WORDS=($LINE)
		[[ $LINE == *' ' ]] && COMP_WORDS+=('')
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		__start_redoubt; printf '%s\n' "${COMPREPLY[@]}"`},
	// Outside the line editor there is no _describe, to which the script hands its array.
	"zsh": {"-fc", `compdef() { : }; source <(redoubt completion zsh)
		_describe() { print -l -- ${completions%%:*} }
		words=("${(@s: :)LINE}") CURRENT=$#words; _redoubt; true`},
	"fish": {"--no-config", "-c", `redoubt completion fish | source; complete -C $LINE`},
}

func TestShellsComplete(t *testing.T) {
	home := t.TempDir()
	env := []string{"PATH=" + filepath.Dir(harness.Redoubt(t)) + ":" + systemPath, "HOME=" + home, "XDG_STATE_HOME=", "XDG_DATA_HOME=", "XDG_CONFIG_HOME=", "XDG_CACHE_HOME="}
	folder, state := t.TempDir(), filepath.Join(home, "containers")
	defer run(t, in(folder, env, "sh", "-c", `redoubt --root "$0" delete --force web`, state))
	run(t, in(folder, env, "sh", "-ec", `
		redoubt do --workspace fix -- touch new
		mkdir -p rootfs/bin; cp "$1" rootfs/bin/program
		tar -cf layer -C rootfs .
		echo '{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": ["sha256:'$(sha256sum <layer | cut -c-64)'"]}}' >image.json
		echo '[{"Config": "image.json", "Layers": ["layer"]}]' >manifest.json
		tar -cf app.tar manifest.json image.json layer
		redoubt do --image ./app.tar -- /bin/program
		redoubt spec -- /bin/program
		redoubt --root "$0" --network=none --ignore-cgroups create web >/dev/null 2>log || ! cat log >&2`, state, staticProgram(t)))

	for shell, args := range completers {
		t.Run(shell, func(t *testing.T) {
			if _, err := os.Stat("/usr/share/bash-completion/bash_completion"); err != nil && shell == "bash" {
				harness.Lacking(t, "bash-completion is not installed")
			}
			for line, want := range map[string]string{
				"redoubt works":                           "workspaces",
				"redoubt --platform ":                     "kvm ptrace systrap",
				"redoubt do --allow-":                     "--allow-host",
				"redoubt images rm ":                      filepath.Join(folder, "app.tar"),
				"redoubt apply ":                          "fix",
				"redoubt do --workspace f":                "fix",
				"redoubt --root " + state + " kill ":      "web",
				"redoubt --root " + state + " kill web U": "URG USR1 USR2",
			} {
				var words []string
				for offered := range strings.Lines(run(t, in(folder, append(env, "LINE="+line), append([]string{harness.Tool(t, shell)}, args...)...))) {
					words = append(words, strings.Fields(offered)[0])
				}
				slices.Sort(words)
				if got := strings.Join(words, " "); got != want {
					t.Errorf("%q completes to %q, want %q", line, got, want)
				}
			}
		})
	}
}

// staticProgram is one that a container can load with nothing else in its root.
func staticProgram(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "program")
	run(t, in("/", nil, "sh", "-c", `echo 'int main(void) {}' | "$0" -static -xc -o "$1" -`, harness.Tool(t, "gcc"), path))
	return path
}
