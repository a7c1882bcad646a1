package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sample installs testdata/v1 as the workspace w, with a folder like the one it was made in.
// It has a record of every kind.
func sample(t *testing.T) (folder, path string) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	folder, err := filepath.EvalSymlinks(t.TempDir())
	path = state + "/redoubt/workspaces/w"
	err = errors.Join(err, os.MkdirAll(path, 0o700), os.CopyFS(path, os.DirFS("testdata/v1")), os.Mkdir(folder+"/d", 0o755), os.Chmod(folder+"/d", 0o755))
	for _, name := range []string{"edited", "gone", "run", "d/f"} {
		err = errors.Join(err, os.WriteFile(folder+"/"+name, []byte(name+"\n"), 0o644), os.Chmod(folder+"/"+name, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	replaceIn(t, path+"/"+manifestName, "/srv/sample", folder)
	return folder, path
}

func replaceIn(t *testing.T, path, old, fresh string) {
	text, err := os.ReadFile(path)
	if err != nil || !strings.Contains(string(text), old) {
		t.Fatalf("no %q in %s: %v", old, path, err)
	} else if err := os.WriteFile(path, []byte(strings.Replace(string(text), old, fresh, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Workspace {
	w, err := Open("w", ToWrite)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

func TestVersion1StillOpens(t *testing.T) {
	folder, _ := sample(t)
	w := open(t)
	var out strings.Builder
	if err := w.Diff(&out, DiffOptions{JSON: true}); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile("testdata/diff-v1.json")
	if diff := cmp.Diff(string(want), strings.Replace(out.String(), folder, "/srv/sample", 1)); diff != "" {
		t.Errorf("the report (-want +got):\n%s", diff)
	}
	if refused, err := w.Apply(&out, ApplyOptions{}); refused || err != nil {
		t.Fatal(err, &out)
	}
	var got []string
	for _, name := range []string{"edited", "gone", "e/f", "twin", "link"} {
		text, _ := os.ReadFile(filepath.Join(folder, name))
		got = append(got, string(text))
	}
	if diff := cmp.Diff([]string{"edited\nmore\n", "", "d/f\n", "d/f\n", "edited\nmore\n"}, got); diff != "" {
		t.Errorf("the files (-want +got):\n%s", diff)
	}
}

func TestWhatCannotBeReadIsExplained(t *testing.T) {
	for _, c := range []struct{ file, old, fresh, want string }{
		{manifestName, `"version":1`, `"version":2`, "it has format 2, and this redoubt reads only up to 1"},
		{manifestName, `"folder"`, `"`, "workspace.json is damaged"},
		{"ledger", "edited", "../../", "the ledger is damaged"},
	} {
		_, path := sample(t)
		replaceIn(t, path+"/"+c.file, c.old, c.fresh)
		if _, err := Open("w", ToRead); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s in %s: %v, want %q", c.fresh, c.file, err, c.want)
		}
		if err := Discard("w"); err != nil || exists(path) {
			t.Errorf("it was not discarded: %v", err)
		}
	}
}

func TestContentsAreNeverASymlink(t *testing.T) {
	folder, _ := sample(t)
	w, secret := open(t), filepath.Join(t.TempDir(), "secret")
	data := w.dataPath(w.log.Find("edited"))
	if err := errors.Join(os.WriteFile(secret, []byte("dummy-secret\n"), 0o600), os.Remove(data), os.Symlink(secret, data)); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := w.Diff(&out, DiffOptions{Binary: true}); err != nil || strings.Contains(out.String(), "dummy") || !strings.Contains(out.String(), "lost its contents") {
		t.Errorf("%v\n%s", err, &out)
	}
	_, err := w.Apply(&out, ApplyOptions{Force: true})
	if text, _ := os.ReadFile(folder + "/edited"); err == nil || string(text) != "edited\n" {
		t.Errorf("the host has %q: %v", text, err)
	}
}
