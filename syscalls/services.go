package syscalls

import (
	"github.com/redoubt-sandbox/redoubt/sentry/aio"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/socket/unixsock"
)

// Services is what handlers need of a sandbox that lies above the kernel, so
// that a task cannot lead them to it. A family that needs one takes Services as
// a parameter, and uses it only when a handler runs: the listing passes the
// zero value.
type Services struct {
	Pipes       *pipe.Pool
	AIO         *aio.Pool
	Memfds      *tmpfs.Filesystem // not mounted anywhere
	UnixSockets *unixsock.Namespace
}
