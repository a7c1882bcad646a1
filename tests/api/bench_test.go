package api

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var (
	runsc  = flag.String("runsc", "", "the `path` of gVisor's runtime, for the benchmarks")
	rootfs = flag.String("rootfs", "", "a root filesystem's `folder`, for the containers of runsc and runc")
)

// run leaves the streams alone, since a container that it starts would hold a pipe.
func run(b *testing.B, args ...string) {
	cmd := exec.Command(args[0], args[1:]...)
	if err := cmd.Run(); err != nil {
		b.Fatalf("%v: %v", args, err)
	}
}

// BenchmarkCommand runs /bin/true in a sandbox that is there already.
func BenchmarkCommand(b *testing.B) {
	b.Run("os-exec", func(b *testing.B) {
		for b.Loop() {
			run(b, "/bin/true")
		}
	})
	b.Run("api", func(b *testing.B) {
		box := start(b, sandbox.Config{})
		for b.Loop() {
			must(b, box.Command(b.Context(), "/bin/true").Run())
		}
	})
	b.Run("redoubt-exec", func(b *testing.B) {
		redoubt, root := harness.Redoubt(b), "--root="+b.TempDir()
		run(b, redoubt, root, "do", "--name=bench", "--detach")
		loopExec(b, redoubt, root)
	})
	for _, runtime := range [][]string{{"runsc", *runsc, "--network=none"}, {"runc", "runc"}} {
		b.Run(runtime[0]+"-exec", func(b *testing.B) {
			if *runsc == "" || *rootfs == "" {
				b.Skip("it needs -runsc and -rootfs")
			}
			command := append(runtime[1:], "--root="+b.TempDir())
			run(b, append(command, "run", "--detach", "--bundle", sleepingBundle(b), "bench")...)
			loopExec(b, command...)
		})
	}
}

func loopExec(b *testing.B, command ...string) {
	defer run(b, append(command[:len(command):len(command)], "delete", "--force", "bench")...)
	for b.Loop() {
		run(b, append(command, "exec", "bench", "/bin/true")...)
	}
}

func sleepingBundle(b *testing.B) string {
	dir := b.TempDir()
	path := filepath.Join(dir, "config.json")
	run(b, "runc", "spec", "--bundle", dir)
	text, err := os.ReadFile(path)
	must(b, err)
	var spec specs.Spec
	must(b, json.Unmarshal(text, &spec))
	spec.Root.Path, spec.Process.Args, spec.Process.Terminal = *rootfs, []string{"sleep", "infinity"}, false
	text, err = json.Marshal(spec)
	must(b, err)
	must(b, os.WriteFile(path, text, 0o644))
	return dir
}

func BenchmarkStartAndClose(b *testing.B) {
	for config := (sandbox.Config{Dir: b.TempDir()}); b.Loop(); {
		box, err := sandbox.Start(b.Context(), config)
		must(b, err)
		must(b, box.Close())
	}
}

func BenchmarkWriteAndReadFile(b *testing.B) {
	box, data := start(b, sandbox.Config{}), make([]byte, 4096)
	for b.Loop() {
		must(b, box.WriteFile("file", data, 0o644))
		_, err := box.ReadFile("file")
		must(b, err)
	}
}
