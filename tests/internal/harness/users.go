package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// A User is someone to run redoubt as.
type User struct{ UID, GID int }

// stranger has no account, no home folder and no files.
const stranger = 54321

// Attributes makes a command run as u.
func (u User) Attributes() *syscall.SysProcAttr {
	if u.UID == os.Getuid() {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}}
}

// Folder returns an empty folder of u's.
func (u User) Folder(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.Chmod(filepath.Dir(dir), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Chown(dir, u.UID, u.GID); err != nil {
		t.Fatal(err)
	}
	return dir
}

// EachUser runs a subtest as the current user and, if that is root, as an ordinary user too.
func EachUser(t *testing.T, test func(t *testing.T, user User)) {
	run := func(name string, user User) { t.Run(name, func(t *testing.T) { test(t, user) }) }
	if os.Getuid() == 0 {
		run("root", User{0, os.Getgid()})
		run("user", User{stranger, stranger})
	} else {
		run("user", User{os.Getuid(), os.Getgid()})
	}
}

// EachUserAndPlatform runs a subtest on each platform as the current user and,
// if that is root, as an ordinary user too.
func EachUserAndPlatform(t *testing.T, test func(t *testing.T, user User, platform string)) {
	run := func(name string, user User) {
		for _, platform := range Platforms {
			t.Run(name+"-"+platform, func(t *testing.T) {
				if platform == "kvm" && user.UID == stranger && !isPublic(kvmDevice) {
					t.Skip(kvmDevice, "is not for every user")
				}
				test(t, user, platform)
			})
		}
	}
	if os.Getuid() == 0 {
		run("root", User{0, os.Getgid()})
		run("user", User{stranger, stranger})
	} else {
		run("user", User{os.Getuid(), os.Getgid()})
	}
}

func isPublic(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o006 == 0o006
}

// SystemTool is Tool for a program that a guest is to run under `do`, which does
// not see those in home folders.
func SystemTool(t testing.TB, name string) string {
	t.Helper()
	for _, folder := range []string{"/usr/local/bin", "/usr/bin", "/bin"} {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	Lacking(t, name+" is not installed in the system's folders")
	return ""
}
