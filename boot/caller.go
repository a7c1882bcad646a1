package boot

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A caller uses the VFS before there is a task. It has no memory and cannot wait.
type caller struct{ credentials *auth.Credentials }

func (c caller) Credentials() *auth.Credentials        { return c.credentials }
func (caller) CopyIn(guest.Addr, []byte) (int, error)  { return 0, unix.EFAULT }
func (caller) CopyOut(guest.Addr, []byte) (int, error) { return 0, unix.EFAULT }
func (caller) Block(time.Time) error                   { return unix.EWOULDBLOCK }
func (caller) Wake()                                   {}
