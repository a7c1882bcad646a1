package devices

import (
	"crypto/rand"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// entropy reads the host's generator. What the guest writes never reaches it.
type entropy struct{ sink }

func (entropy) ReadAt(_ vfs.Caller, dst []byte, _ int64) (int, error) { return rand.Read(dst) }

func (entropy) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	const poolBits = 256 // what Linux reports from the moment that it is seeded
	switch request {
	case unix.RNDGETENTCNT:
		return 0, guest.Ptr[int32](arg).Store(c, poolBits)
	case unix.RNDADDTOENTCNT, unix.RNDADDENTROPY, unix.RNDZAPENTCNT, unix.RNDCLEARPOOL, unix.RNDRESEEDCRNG:
		return 0, unix.EPERM
	}
	return 0, unix.EINVAL
}

type urandom struct {
	vfs.AlwaysReady
	entropy
}

// random differs from urandom only in that epoll accepts it.
type random struct{ entropy }

func (random) Ready(events waiter.EventMask) waiter.EventMask { return events & waiter.ReadableEvents }

func (random) Subscribe(*waiter.Entry) {}

func (random) Unsubscribe(*waiter.Entry) {}
