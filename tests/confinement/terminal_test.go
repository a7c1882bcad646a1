package confinement

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

const terminalRequests = `
import fcntl, os, struct, termios
N_NULL = 27
for fd in 0, 1, 2, os.open("/dev/tty", os.O_RDWR):
    for request, argument in [(termios.TIOCSTI, b"x"), (termios.TIOCSTI, b"\n"), (termios.TIOCLINUX, b"\3"), (termios.TIOCEXCL, 0),
                              (termios.TIOCSWINSZ, struct.pack("4H", 1, 2, 3, 4)), (termios.TIOCSETD, struct.pack("i", N_NULL))]:
        try:
            fcntl.ioctl(fd, request, argument)
        except OSError:
            pass
print("tried")
`

func TestNoGuestRequestReachesTheTerminal(t *testing.T) {
	python := harness.SystemTool(t, "python3")
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		outer, terminal, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer outer.Close()
		cmd := exec.Command(harness.Redoubt(t), "--platform="+platform, "do", "--", python, "-Sc", terminalRequests)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = user.Folder(t), terminal, terminal, terminal, user.Attributes()
		cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
		failure := cmd.Run()

		fd := int(terminal.Fd())
		for what, request := range map[string]uint{"bytes of input": unix.TIOCINQ, "line discipline": unix.TIOCGETD, "exclusive use": unix.TIOCGEXCL} {
			if value := must(unix.IoctlGetUint32(fd, request))(t); value != 0 {
				t.Errorf("%s: %d", what, value)
			}
		}
		if size := must(unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ))(t); *size != (unix.Winsize{}) {
			t.Error("the size is now", *size)
		}
		terminal.Close()
		if said, _ := io.ReadAll(outer); failure != nil || strings.TrimSpace(string(said)) != "tried" {
			t.Errorf("the guest said %q: %v", said, failure)
		}
	})
}
