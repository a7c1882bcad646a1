package gofer_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
)

func TestMain(m *testing.M) { gofertest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// tree makes a folder of files that each hold their own path.
func tree(t testing.TB, paths ...string) string {
	dir := t.TempDir()
	for _, p := range paths {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, p)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, p), []byte(p), 0o644))
	}
	return dir
}

func serve(t testing.TB, exports ...gofer.Export) *gofer.Client {
	client, _ := gofertest.Start(t, gofer.Config{Exports: exports})
	return client
}

func at(path string) gofer.Ref { return gofer.Ref{Path: path} }

func mine(mode uint32) gofer.NewNode {
	return gofer.NewNode{Mode: mode, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Target: "target"}
}

func eachTransport(t *testing.T, dir string, test func(*testing.T, *gofer.Client, *os.Process)) {
	for name, noDoorbell := range map[string]bool{"doorbell": false, "socket": true} {
		t.Run(name, func(t *testing.T) {
			client, process := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: dir}}, NoDoorbell: noDoorbell})
			test(t, client, process)
		})
	}
}

func TestRepliesReachTheirCallersDespiteStopsAndSignals(t *testing.T) {
	names := []string{"a", "bb", "ccc", "dddd", "eeeee"}
	eachTransport(t, tree(t, names...), func(t *testing.T, client *gofer.Client, process *os.Process) {
		var callers sync.WaitGroup
		for _, name := range names {
			callers.Go(func() {
				for range 1000 {
					if node, err := client.Stat(at(name)); err != nil || node.Size != int64(len(name)) {
						t.Errorf("%s: size %d, error %v", name, node.Size, err)
						return
					}
				}
			})
		}
		for range 30 {
			for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGCONT, unix.SIGURG} {
				must(t, process.Signal(signal))
				time.Sleep(100 * time.Microsecond)
			}
		}
		callers.Wait()
	})
}

func TestDeadGoferIsNoticed(t *testing.T) {
	eachTransport(t, tree(t), func(t *testing.T, client *gofer.Client, process *os.Process) {
		time.AfterFunc(5*time.Millisecond, func() { _ = process.Kill() })
		var err error
		for err == nil {
			_, err = client.Stat(at(""))
		}
		wantError(t, "the call under way", err, gofer.ErrGone)
		_, err = client.Stat(at(""))
		wantError(t, "the next call", err, gofer.ErrGone)
	})
}

func TestGoferExitsWithItsClient(t *testing.T) {
	socket, process := gofertest.Launch(t, gofer.Config{})
	client, err := gofer.NewClient(socket)
	must(t, err)
	client.Close()
	state, err := process.Wait()
	must(t, err)
	if !state.Success() {
		t.Errorf("the gofer ended with %v", state)
	}
}

func TestStartUpErrorsNameTheirCause(t *testing.T) {
	dir := tree(t)
	for want, export := range map[string]gofer.Export{
		"export " + dir + "/absent: no such file": {HostPath: dir + "/absent"},
		"export here: the path is not absolute":   {HostPath: "here"},
	} {
		socket, _ := gofertest.Launch(t, gofer.Config{Exports: []gofer.Export{export}})
		if _, err := gofer.NewClient(socket); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		unix.Close(socket)
	}
}

func TestWalkReturnsTheStepsBeforeAFailure(t *testing.T) {
	client := serve(t, gofer.Export{HostPath: tree(t, "a/b/file")})
	steps, err := client.Walk(at(""), "a/b/absent/more")
	wantError(t, "walk", err, unix.ENOENT)
	if len(steps) != 2 {
		t.Errorf("got %d steps, want 2", len(steps))
	}
	steps, err = client.Walk(at("a"), "b/file/more")
	if err != nil || len(steps) != 2 || steps[1].Size != int64(len("a/b/file")) {
		t.Errorf("got %+v, %v", steps, err)
	}
}

func TestListPagesThroughALargeDirectory(t *testing.T) {
	var names []string
	for i := range 700 {
		names = append(names, fmt.Sprintf("%0200d", i))
	}
	client := serve(t, gofer.Export{HostPath: tree(t, names...)})
	seen, pages := map[string]int{}, 0
	for from := gofer.Cursor(0); pages == 0 || from != 0; pages++ {
		page, err := client.List(at(""), from, true)
		entries, next := page.Entries, page.Next
		must(t, err)
		for _, e := range entries {
			if e.Type == unix.S_IFREG && e.Node.Size == 200 {
				seen[e.Name]++
			}
		}
		from = next
	}
	for _, name := range names {
		if seen[name] != 1 {
			t.Fatalf("%s was listed %d times", name, seen[name])
		}
	}
	if pages < 2 {
		t.Errorf("it took %d pages", pages)
	}
}

func TestPathsMayBeLongerThanTheHostAllows(t *testing.T) {
	client := serve(t, gofer.Export{HostPath: tree(t)})
	name, path := strings.Repeat("n", 255), ""
	for range 40 {
		_, _, err := client.Create(at(path), name, mine(unix.S_IFDIR|0o755))
		must(t, err)
		path = filepath.Join(path, name)
	}
	_, err := client.Stat(at(strings.Repeat(path+"/", 2) + "x"))
	wantError(t, "a path beyond MaxPath", err, unix.ENAMETOOLONG)
}

func TestReplacedFileIsStale(t *testing.T) {
	dir := tree(t, "old", "new")
	client := serve(t, gofer.Export{HostPath: dir})
	old, err := client.Stat(at("old"))
	must(t, err)
	must(t, os.Rename(dir+"/new", dir+"/old"))
	_, err = client.SetStat(gofer.Ref{Path: "old", ID: old.Identity}, gofer.Change{Mask: gofer.ChangeSize})
	wantError(t, "truncate", err, unix.ESTALE)
	if data, _ := os.ReadFile(dir + "/old"); string(data) != "new" {
		t.Errorf("the replacement holds %q", data)
	}
}

func TestNewFilesGetTheirOwner(t *testing.T) {
	dir := tree(t)
	client := serve(t, gofer.Export{HostPath: dir})
	node, fd, err := client.Create(at(""), "file", gofer.NewNode{Mode: unix.S_IFREG | 0o4755, UID: 12, GID: 34})
	must(t, err)
	fd.Close()
	want := [3]uint32{0o4755, 12, 34}
	if gofer.ProcessAttributes(0, 0).UidMappings != nil {
		want = [3]uint32{0o755, uint32(os.Geteuid()), uint32(os.Getegid())}
	}
	var st unix.Stat_t
	must(t, unix.Stat(dir+"/file", &st))
	if got, host := [3]uint32{node.Mode & 0o7777, node.UID, node.GID}, [3]uint32{st.Mode & 0o7777, st.Uid, st.Gid}; got != want || host != want {
		t.Errorf("mode and owner are %v, and %v on the host; want %v", got, host, want)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, noDoorbell := range map[string]bool{"doorbell": false, "socket": true} {
		b.Run(name, func(b *testing.B) {
			client, _ := gofertest.Start(b, gofer.Config{Exports: []gofer.Export{{HostPath: tree(b, "a/b")}}, NoDoorbell: noDoorbell})
			for b.Loop() {
				if _, err := client.Stat(at("a/b")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
