package harness

import (
	"os"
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
	Check(t, os.Chmod(filepath.Dir(dir), 0o755))
	Check(t, os.Chown(dir, u.UID, u.GID))
	return dir
}

// users are the current user and, if that is root, an ordinary user too.
func users() []User {
	current := User{os.Getuid(), os.Getgid()}
	if current.UID == 0 {
		return []User{current, {stranger, stranger}}
	}
	return []User{current}
}

func (u User) kind() string {
	if u.UID == 0 {
		return "root"
	}
	return "user"
}

// EachUser runs a subtest as the current user and, if that is root, as an ordinary user too.
func EachUser(t *testing.T, test func(t *testing.T, user User)) {
	for _, user := range users() {
		t.Run(user.kind(), func(t *testing.T) { test(t, user) })
	}
}

// EachUserAndPlatform is EachUser on each platform.
func EachUserAndPlatform(t *testing.T, test func(t *testing.T, user User, platform string)) {
	for _, user := range users() {
		for _, platform := range Platforms {
			t.Run(user.kind()+"-"+platform, func(t *testing.T) {
				if platform == "kvm" && user.UID == stranger && !isPublic(kvmDevice) {
					t.Skip(kvmDevice, "is not for every user")
				}
				test(t, user, platform)
			})
		}
	}
}

func isPublic(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o006 == 0o006
}
