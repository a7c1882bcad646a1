package confine

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const folderVariable = "REDOUBT_TEST_RESTRICTED"

func TestMain(m *testing.M) {
	if dir := os.Getenv(folderVariable); dir != "" {
		restricted(dir)
		os.Exit(0)
	}
	os.Exit(m.Run())
}

// restricted prints each outcome that is wrong, from threads that are older than the restriction.
func restricted(dir string) {
	tree := func(name string, writable bool) Tree {
		fd, _ := unix.Open(dir+name, unix.O_PATH, 0)
		return Tree{fd, writable}
	}
	var started, finished sync.WaitGroup
	ready := make(chan struct{})
	for i := range 8 {
		started.Add(1)
		finished.Go(func() {
			runtime.LockOSThread()
			started.Done()
			<-ready
			attempts(dir, fmt.Sprint("/new", i))
		})
	}
	started.Wait()
	if err := Restrict(Rights{Trees: []Tree{tree("/read", false), tree("/write", true), tree("/other/one", true)}}); err != nil {
		fmt.Println(err)
	}
	close(ready)
	finished.Wait()
}

func attempts(dir, name string) {
	open := func(path string, flags int) error {
		_, err := unix.Open(dir+path, flags, 0o644)
		return err
	}
	want := func(what string, got, want error) {
		if got != want {
			fmt.Printf("%s: got %v, want %v\n", what, got, want)
		}
	}
	want("read", open("/read/file", unix.O_RDONLY), nil)
	want("write what is for reading", open("/read/file", unix.O_WRONLY), unix.EACCES)
	want("create there", open("/read"+name, unix.O_CREAT), unix.EACCES)
	want("write a single file", open("/other/one", unix.O_RDWR), nil)
	want("read the one beside it", open("/other/file", unix.O_RDONLY), unix.EACCES)
	want("create", open("/write"+name, unix.O_CREAT), nil)
	want("move within", unix.Rename(dir+"/write"+name, dir+"/write/sub"+name), nil)
	want("move out", unix.Rename(dir+"/write/sub"+name, dir+name), unix.EACCES)
	if LandlockVersion() >= 4 {
		fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		want("bind", unix.Bind(fd, &unix.SockaddrInet4{}), unix.EACCES)
	}
}

func TestLandlockBindsEveryThread(t *testing.T) {
	if LandlockVersion() == 0 {
		t.Skip("the host has no Landlock")
	}
	dir := t.TempDir()
	setUp := exec.Command("sh", "-ec", "mkdir -p read write/sub other; touch read/file other/file other/one")
	if setUp.Dir = dir; setUp.Run() != nil {
		t.Fatal("cannot make the files")
	}
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = []string{folderVariable + "=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) != 0 {
		t.Errorf("%v\n%s", err, out)
	}
}
