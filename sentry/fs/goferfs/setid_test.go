package goferfs

import (
	"os"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// privileged is a caller whose writes keep set-ID bits.
type privileged struct{ fstest.Caller }

func (p privileged) Credentials() *auth.Credentials {
	creds := p.Caller.Credentials()
	creds.Effective = 1 << unix.CAP_FSETID
	return creds
}

// asSentry runs calls side by side, on threads that have no CAP_FSETID.
func asSentry(t *testing.T, calls ...func() error) {
	var group sync.WaitGroup
	for _, call := range calls {
		group.Go(func() {
			runtime.LockOSThread() // for good, so that the thread ends
			var none [2]unix.CapUserData
			err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
			if err == nil {
				err = call()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func writer(file *vfs.File, c vfs.Caller, times int) func() error {
	return func() (err error) {
		for i := 0; i < times && err == nil; i++ {
			_, err = file.WriteAt(c, []byte("data"), 0)
		}
		return err
	}
}

func TestPrivilegedWritesKeepSetIDBits(t *testing.T) {
	f := export(t, t.TempDir())
	file := f.open("file", unix.O_CREAT|unix.O_WRONLY)
	defer file.Release()
	f.Must(file.Location().Chmod(caller, 0o6755))
	asSentry(t, writer(file, privileged{}, 1), func() error { return file.Truncate(privileged{}, 2) })
	fstest.Equal(f.Tree, "permissions", f.stat("file").Mode.Permissions(), 0o6755)
}

// In whichever order Linux ran the two, the bits would be off afterwards.
func TestPrivilegedWritesBringNoSetIDBitBack(t *testing.T) {
	for name, clearBits := range map[string]func(*vfs.File) error{
		"write":     func(file *vfs.File) error { return writer(file, caller, 1)() },
		"ftruncate": func(file *vfs.File) error { return file.Truncate(caller, 1) },
		"chmod":     func(file *vfs.File) error { return file.Location().Chmod(caller, 0o755) },
		"chown": func(file *vfs.File) error {
			return file.Location().Chown(caller, auth.UID(os.Geteuid()), auth.NoGID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := export(t, t.TempDir())
			one, other := f.open("file", unix.O_CREAT|unix.O_WRONLY), f.open("file", unix.O_WRONLY)
			defer one.Release()
			defer other.Release()
			for range 100 {
				f.Must(one.Location().Chmod(caller, 0o6755))
				asSentry(t, writer(one, privileged{}, 5), func() error { return clearBits(other) })
				var onHost unix.Stat_t
				f.Must(unix.Stat(f.dir+"file", &onHost))
				fstest.Equal(f.Tree, "permissions", onHost.Mode&0o7777, 0o755)
			}
		})
	}
}
