package gofer_test

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
)

func TestRecentDirectoryIsLostWithItsPath(t *testing.T) {
	for name, move := range map[string]func(top, outside string) error{
		"renamed":          func(top, _ string) error { return os.Rename(top+"/a/b", top+"/a/c") },
		"parent renamed":   func(top, _ string) error { return os.Rename(top+"/a", top+"/c") },
		"moved out":        func(top, outside string) error { return os.Rename(top+"/a/b", outside+"/b") },
		"parent moved out": func(top, outside string) error { return os.Rename(top+"/a", outside+"/a") },
		"removed":          func(top, _ string) error { return os.RemoveAll(top + "/a/b") },
		"behind a symlink": func(top, _ string) error {
			must(t, os.Rename(top+"/a", top+"/c"))
			return os.Symlink("c", top+"/a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			must(t, os.MkdirAll(top+"/a/b", 0o755))
			client, _ := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: top}}})
			node, err := client.Stat(at("a/b"))
			must(t, err)
			dir := gofer.Ref{Path: "a/b", ID: node.Identity}
			for _, name := range []string{"one", "two"} {
				_, _, err = client.Create(dir, name, mine(unix.S_IFDIR|0o755))
				must(t, err)
			}
			must(t, move(top, t.TempDir()))
			if _, _, err = client.Create(dir, "three", mine(unix.S_IFDIR|0o755)); err != unix.ESTALE {
				t.Errorf("create: %v, want ESTALE", err)
			}
		})
	}
}

func TestRenameAmongMoreDirectoriesThanAreKept(t *testing.T) {
	top := t.TempDir()
	client, _ := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: top}}})
	var dirs [20]gofer.Ref
	for i := range dirs {
		node, _, err := client.Create(at(""), strconv.Itoa(i), mine(unix.S_IFDIR|0o755))
		must(t, err)
		dirs[i] = gofer.Ref{Path: strconv.Itoa(i), ID: node.Identity}
	}
	must(t, os.WriteFile(top+"/0/file", nil, 0o644))
	for i, from := 1, 0; i < 100; i++ {
		to := i * i / 3 % len(dirs)
		must(t, client.Rename(dirs[from], "file", dirs[to], "file", 0))
		_, err := os.Stat(top + "/" + dirs[to].Path + "/file")
		must(t, err)
		from = to
	}
}
