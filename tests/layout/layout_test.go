// Package layout checks the shape of the source tree.
package layout

import (
	"bytes"
	"encoding/json"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/redoubt-sandbox/redoubt/"

// layers is the import graph. A package belongs to the longest folder here that
// holds it, and may import its own folder and the lines below its own.
var layers = [][]string{
	{"tests"},
	{"cmd/redoubt", "packaging"},
	{"sandbox"},
	{"boot"},
	{"syscalls"},
	{"loader"},
	{"netstack"},
	{"sentry/fs"},
	{"sentry/socket", "sentry/tty", "sentry/pipe", "sentry/epoll", "sentry/eventfd", "sentry/timerfd", "sentry/ipc", "sentry/aio", "sentry/inotify"},
	{"sentry/kernel"},
	{"sentry/futex", "sentry/seccomp", "sentry/coredump"},
	{"sentry/mm", "sentry/keys"},
	{"sentry/vfs"},
	{"sentry/auth", "sentry/guest"},
	{"gofer"},
	{"platform/systrap", "platform/ptrace", "platform/kvm"},
	{"platform"},
	{"policy", "trace"},
	{"internal"},
}

// gVisorLibraries is all of gVisor that may be imported. Its kernel is not here.
var gVisorLibraries = []string{"tcpip", "buffer", "waiter", "seccomp", "bpf", "abi/linux"}

type pkg struct {
	ImportPath, Name, Dir              string
	GoFiles, CgoFiles, CFiles          []string
	Imports, TestImports, XTestImports []string
}

func goTool(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = "../.."
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v", args, err)
	}
	return out
}

func packages(t *testing.T) (all []pkg) {
	for list := json.NewDecoder(bytes.NewReader(goTool(t, "list", "-json", "./..."))); list.More(); {
		var p pkg
		if err := list.Decode(&p); err != nil {
			t.Fatal(err)
		}
		all = append(all, p)
	}
	if len(all) < len(layers) {
		t.Fatalf("found only %d packages", len(all))
	}
	return all
}

// comment returns the package's comment on one line.
func (p pkg) comment(t *testing.T) string {
	var words []string
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.PackageClauseOnly|parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		words = append(words, strings.Fields(file.Doc.Text())...)
	}
	return strings.Join(words, " ")
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func place(path string) (layer int, folder string) {
	for i, folders := range layers {
		for _, f := range folders {
			if within(path, module+f) && len(f) > len(folder) {
				layer, folder = i, f
			}
		}
	}
	return layer, folder
}

func TestImportsPointDown(t *testing.T) {
	for _, p := range packages(t) {
		layer, folder := place(p.ImportPath)
		if folder == "" {
			t.Errorf("%s has no place in the graph", p.ImportPath)
		}
		for _, imported := range p.Imports {
			if theirLayer, theirs := place(imported); theirs != "" && theirs != folder && theirLayer <= layer {
				t.Errorf("%s must not import %s", p.ImportPath, imported)
			}
		}
	}
}

func TestGVisorIsOnlyALibrary(t *testing.T) {
	for _, p := range packages(t) {
		for _, imported := range slices.Concat(p.Imports, p.TestImports, p.XTestImports) {
			allowed := func(library string) bool { return within(imported, "gvisor.dev/gvisor/pkg/"+library) }
			if within(imported, "gvisor.dev") && !slices.ContainsFunc(gVisorLibraries, allowed) {
				t.Errorf("%s must not import %s", p.ImportPath, imported)
			}
		}
	}
}

func TestGoBuildIsEnough(t *testing.T) {
	for _, p := range packages(t) {
		if len(p.CgoFiles)+len(p.CFiles) > 0 {
			t.Errorf("%s has C code", p.ImportPath)
		}
	}
	var mod struct{ Replace []json.RawMessage }
	if err := json.Unmarshal(goTool(t, "mod", "edit", "-json"), &mod); err != nil || len(mod.Replace) > 0 {
		t.Errorf("go.mod has replacements, which go install refuses: %s (%v)", mod.Replace, err)
	}
}

func TestOnlySandboxIsAnAPI(t *testing.T) {
	for _, p := range packages(t) {
		if len(p.GoFiles) == 0 || p.Name == "main" || p.ImportPath == module+"sandbox" {
			continue
		}
		if !strings.Contains(p.comment(t), "not an API") {
			t.Errorf("the comment of %s must say that it is not an API", p.ImportPath)
		}
	}
}
