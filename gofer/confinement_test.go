package gofer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// changes is every request that would alter the file at a path, or add or remove
// its name.
func changes(client *gofer.Client, path string) map[string]error {
	dir, name := filepath.Split(path)
	parent, errs := at(strings.TrimSuffix(dir, "/")), map[string]error{}
	_, _, errs["open"] = client.Open(at(path), unix.O_RDWR)
	_, errs["chmod"] = client.SetStat(at(path), gofer.Change{Mask: gofer.ChangeMode, Mode: 0o777})
	_, errs["truncate"] = client.SetStat(at(path), gofer.Change{Mask: gofer.ChangeSize})
	errs["setxattr"] = client.SetXattr(at(path), "user.a", nil, 0)
	_, _, errs["create"] = client.Create(parent, name, mine(unix.S_IFREG|0o644))
	_, errs["link from"] = client.Link(at(path), at(""), "linked")
	errs["rename from"] = client.Rename(parent, name, at(""), "moved", 0)
	errs["rename to"] = client.Rename(at(""), "file", parent, name, 0)
	errs["remove"] = client.Remove(parent, name, false)
	return errs
}

// refuses requires that a path can be neither changed nor, unless readable, read.
func refuses(t *testing.T, client *gofer.Client, path string, readable bool) {
	t.Helper()
	errs := changes(client, path)
	if !readable {
		_, errs["stat"] = client.Stat(at(path))
		_, _, errs["read"] = client.Open(at(path), unix.O_RDONLY)
		_, _, errs["read by name"] = client.OpenAt(at(""), path)
		_, errs["list"] = client.List(at(path), 0, true)
	}
	for what, err := range errs {
		if err == nil {
			t.Errorf("%s %q succeeded", what, path)
		}
	}
}

// intact requires that a file is as tree made it.
func intact(t *testing.T, dir, path string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, path))
	must(t, err)
	info, err := os.Stat(filepath.Join(dir, path))
	must(t, err)
	if string(data) != path || info.Mode()&0o111 != 0 {
		t.Errorf("%s holds %q with mode %v", path, data, info.Mode())
	}
}

func TestNothingOutsideAnExportIsReached(t *testing.T) {
	dir := tree(t, "outside", "export/file", "export/sub/inner")
	must(t, os.Symlink("..", dir+"/export/up"))
	must(t, os.Symlink(dir, dir+"/export/absolute"))
	must(t, os.Symlink("sub", dir+"/export/within"))
	client := serve(t, gofer.Export{HostPath: dir + "/export"})
	for _, path := range []string{
		"..", "../outside", "sub/../../outside", "up/outside", "absolute/outside", dir + "/outside",
		"within/inner", "sub/./inner", "sub/inner\x00x",
	} {
		refuses(t, client, path, false)
		if steps, err := client.Walk(at(""), path); err == nil && len(steps) > 1 {
			t.Errorf("walked %q", path)
		}
	}
	for _, name := range []string{"../made", "up/made", "", "."} {
		_, _, err := client.Create(at(""), name, mine(unix.S_IFDIR|0o755))
		wantError(t, "mkdir "+name, err, unix.EINVAL)
	}
	for _, export := range []int{1, -1} {
		_, err := client.Stat(gofer.Ref{Export: export})
		wantError(t, "another export", err, unix.EINVAL)
	}
	intact(t, dir, "outside")
}

func TestSymlinkInLastPlaceIsNotFollowed(t *testing.T) {
	dir := tree(t, "target")
	must(t, os.Symlink("target", dir+"/link"))
	must(t, os.Symlink(dir+"/target", dir+"/absolute"))
	client := serve(t, gofer.Export{HostPath: dir})
	before, err := client.Stat(at("target"))
	must(t, err)
	for _, name := range []string{"link", "absolute"} {
		errs := changes(client, name)
		for _, what := range []string{"open", "chmod", "truncate", "setxattr", "create"} {
			if errs[what] == nil {
				t.Errorf("%s of %s succeeded", what, name)
			}
		}
		_, err = client.SetStat(at("moved"), gofer.Change{Mask: gofer.ChangeMtime})
		must(t, err)
	}
	if after, err := client.Stat(at("target")); err != nil || after != before {
		t.Errorf("the target went from %+v to %+v (%v)", before, after, err)
	}
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	dir := tree(t, "sub/file")
	client := serve(t, gofer.Export{HostPath: dir})
	for name, mode := range map[string]uint32{"fifo": unix.S_IFIFO, "socket": unix.S_IFSOCK} {
		_, fd, err := client.Create(at(""), name, mine(mode|0o666))
		if err != nil || fd != gofer.NoFD {
			t.Fatalf("create %s: descriptor %d, error %v", name, fd, err)
		}
	}
	names := []string{"", "sub", "fifo", "socket"}
	if unix.Mknod(dir+"/null", unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))) == nil {
		names = append(names, "null")
		_, err := client.SetStat(at("null"), gofer.Change{Mask: gofer.ChangeMode})
		wantError(t, "chmod a device", err, unix.EPERM)
	}
	for _, name := range names {
		_, _, err := client.Open(at(name), unix.O_RDONLY)
		wantError(t, "open "+name, err, unix.EACCES)
	}
	for _, flags := range []gofer.Access{unix.O_PATH, unix.O_TRUNC, unix.O_ACCMODE} {
		_, _, err := client.Open(at("sub/file"), flags)
		wantError(t, "other flags", err, unix.EINVAL)
	}
}

func TestNoDeviceOrPrivilegeIsCreated(t *testing.T) {
	client := serve(t, gofer.Export{HostPath: tree(t, "file")})
	for _, mode := range []uint32{unix.S_IFCHR, unix.S_IFBLK, 0} {
		_, _, err := client.Create(at(""), "device", mine(mode|0o666))
		wantError(t, "mknod", err, unix.EPERM)
	}
	wantError(t, "whiteout", client.Rename(at(""), "file", at(""), "moved", unix.RENAME_WHITEOUT), unix.EINVAL)
	for _, name := range []string{"security.capability", "trusted.overlay.opaque", "user.overlay.redirect"} {
		wantError(t, name, client.SetXattr(at("file"), name, []byte("y"), 0), unix.EOPNOTSUPP)
	}
}

func TestReadOnlyExportIsAReadOnlyMount(t *testing.T) {
	dir := tree(t, "file", "other")
	client := serve(t, gofer.Export{HostPath: dir, ReadOnly: true}, gofer.Export{HostPath: tree(t)})
	refuses(t, client, "other", true)
	_, fd, err := client.Open(at("file"), unix.O_RDONLY)
	must(t, err)
	defer fd.Close()
	wantError(t, "fchmod", unix.Fchmod(int(fd), 0o777), unix.EROFS)
	smuggled := gofer.Ref{Export: 1, ByFD: true, FD: fd}
	_, _, err = client.Open(smuggled, unix.O_RDWR)
	wantError(t, "reopen for writing", err, unix.EROFS)
	_, err = client.Link(smuggled, at(""), "link")
	wantError(t, "link into a writable export", err, unix.EXDEV)
	intact(t, dir, "file")
	intact(t, dir, "other")
}

func TestOtherDescriptorsGainNothing(t *testing.T) {
	dir := tree(t, "file")
	client := serve(t, gofer.Export{HostPath: dir})
	_, err := client.Stat(at(""))
	must(t, err)
	for path, flags := range map[string]int{dir: unix.O_RDONLY, dir + "/file": unix.O_WRONLY} {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
		must(t, err)
		foreign := gofer.Ref{ByFD: true, FD: gofer.FD(fd)}
		_, _, err = client.Open(foreign, unix.O_RDWR)
		wantError(t, "open", err, unix.EPERM)
		_, err = client.SetStat(foreign, gofer.Change{Mask: gofer.ChangeMode, Mode: 0o777})
		wantError(t, "chmod", err, unix.EPERM)
		_, err = client.ReopenReadOnly(fd)
		wantError(t, "reopen", err, unix.EPERM)
		unix.Close(fd)
	}
}

func TestMemfdIsReopenedReadOnly(t *testing.T) {
	memfd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	must(t, err)
	defer unix.Close(memfd)
	_, err = unix.Write(memfd, []byte("data"))
	must(t, err)
	reopened, err := serve(t).ReopenReadOnly(memfd)
	must(t, err)
	defer unix.Close(reopened)
	if n, err := unix.Read(reopened, make([]byte, 10)); n != 4 {
		t.Errorf("read %d bytes: %v", n, err)
	}
	_, err = unix.Mmap(reopened, 0, 4, unix.PROT_WRITE, unix.MAP_SHARED)
	wantError(t, "a writable mapping", err, unix.EACCES)
}

func TestMalformedMessagesGetErrors(t *testing.T) {
	socket, _ := gofertest.Launch(t, gofer.Config{Exports: []gofer.Export{{HostPath: tree(t), ReadOnly: true}}})
	client, err := gofer.NewClient(socket)
	must(t, err)
	defer client.Close()
	var extra [2]int
	must(t, unix.Pipe2(extra[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	defer unix.Close(extra[0])
	for _, size := range []int{1, 50, 100, 128, 147, 148, 149, 1000, 100 << 10} {
		for i, fill := range []byte{0, 1, 0xff} {
			must(t, fdpass.Send(socket, slices.Repeat([]byte{fill}, size), []int{extra[1], extra[1]}[:i]...))
			reply := make([]byte, 100)
			n, _, err := fdpass.Receive(socket, reply, nil, 0)
			if err != nil || n != 8 || reply[0] == 0 {
				t.Fatalf("%d bytes of %#x got the reply %x, %v", size, fill, reply[:n], err)
			}
		}
	}
	unix.Close(extra[1])
	if n, err := unix.Read(extra[0], make([]byte, 1)); n != 0 {
		t.Errorf("the gofer kept a descriptor: %v", err)
	}
	_, err = client.Stat(at(""))
	must(t, err)
}

func TestEveryThreadIsConfined(t *testing.T) {
	_, process := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: tree(t)}}})
	proc := fmt.Sprintf("/proc/%d/", process.Pid)
	threads, err := filepath.Glob(proc + "task/*/status")
	if len(threads) < 2 {
		t.Fatalf("found threads %v: %v", threads, err)
	}
	for _, path := range threads {
		status, err := os.ReadFile(path)
		must(t, err)
		for _, want := range []string{"Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t000000000000001b", "CapAmb:\t0000000000000000"} {
			if !strings.Contains(string(status), want) {
				t.Errorf("%s lacks %q", path, want)
			}
		}
	}
	mounts, err := os.ReadFile(proc + "mountinfo")
	must(t, err)
	if strings.Count(string(mounts), "\n") != 1 || !strings.Contains(string(mounts), " / ro,") {
		t.Errorf("the gofer's mounts are\n%s", mounts)
	}
}
