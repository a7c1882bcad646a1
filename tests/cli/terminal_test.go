package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

const (
	ctrlC = "\x03"
	ctrlD = "\x04"
	ctrlZ = "\x1a"
)

// A session is a user at a terminal, who has typed a command at the host's bash.
// In that command, $R is redoubt.
type session struct {
	t        *testing.T
	dir      string
	master   *os.File
	replica  *os.File
	settings unix.Termios // before the command
	output   chan string
	shown    string
	unread   string // the end of shown
}

func onTerminal(t *testing.T, test func(s *session)) {
	t.Parallel()
	harness.SystemTool(t, "bash")
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		t.Parallel()
		s := &session{t: t, dir: user.Folder(t), output: make(chan string, 1024)}
		var err error
		s.master, s.replica, err = pty.Open()
		s.check(err)
		s.check(s.replica.Chown(user.UID, -1))
		s.resize(24, 80)
		s.settings = s.currentSettings()

		// Without line editing, this bash leaves the terminal's settings alone.
		cmd := exec.Command("bash", "--norc", "--noprofile", "--noediting", "-i")
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.dir, s.replica, s.replica, s.replica
		cmd.Env = []string{
			"PATH=" + systemPath, "TERM=dumb", "PS1=host$ ", "HISTFILE=",
			fmt.Sprintf("R=%s --platform=%s --root=%s/state", harness.Redoubt(t), platform, s.dir),
		}
		cmd.SysProcAttr = user.Attributes()
		cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
		s.check(cmd.Start())
		t.Cleanup(func() {
			// bash passes this on to its jobs.
			_ = cmd.Process.Signal(unix.SIGHUP)
			_ = cmd.Wait()
			s.replica.Close()
			s.master.Close()
		})
		go func() {
			defer close(s.output)
			buffer := make([]byte, 4096)
			for {
				n, err := s.master.Read(buffer)
				if err != nil {
					return
				}
				s.output <- string(buffer[:n])
			}
		}()
		s.expect("host$ ")
		test(s)
	})
}

func (s *session) check(err error) {
	s.t.Helper()
	harness.Check(s.t, err)
}

func (s *session) press(keys string) {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	s.check(err)
}

// enter types a line, and skips its echo.
func (s *session) enter(line string) {
	s.t.Helper()
	s.press(line + "\r")
	s.expect("\r\n")
}

// expect waits for text, and returns what came before it.
func (s *session) expect(text string) string {
	s.t.Helper()
	for deadline := time.After(harness.HangLimit); ; {
		if before, after, found := strings.Cut(s.unread, text); found {
			s.unread = after
			return before
		}
		select {
		case more := <-s.output:
			s.shown, s.unread = s.shown+more, s.unread+more
		case <-deadline:
			s.t.Fatalf("there is no %q in %q, which ends this:\n%s", text, s.unread, s.shown)
		}
	}
}

func (s *session) resize(rows, columns uint16) {
	s.t.Helper()
	s.check(pty.Setsize(s.master, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (s *session) currentSettings() unix.Termios {
	s.t.Helper()
	settings, err := unix.IoctlGetTermios(int(s.replica.Fd()), unix.TCGETS)
	s.check(err)
	return *settings
}

// awaitRaw waits until the keyboard is the guest's.
func (s *session) awaitRaw() {
	s.t.Helper()
	harness.Await(s.t, "the terminal to become raw", func() bool { return s.currentSettings().Lflag&unix.ICANON == 0 })
}

// ends waits for the host's prompt, checks what the command left behind, and
// returns the rest of its output.
func (s *session) ends(status int) string {
	s.t.Helper()
	output := s.expect("host$ ")
	if now := s.currentSettings(); now != s.settings {
		s.t.Errorf("the terminal's settings were %+v, and are now %+v", s.settings, now)
	}
	s.enter("echo $?")
	if got := s.expect("\r\nhost$ "); got != fmt.Sprint(status) {
		s.t.Errorf("status %q after %q, want %d", got, output, status)
	}
	return output
}

func (s *session) prints(command, want string) {
	s.t.Helper()
	s.enter(command)
	if got := s.ends(0); got != want {
		s.t.Errorf("%s: got %q, want %q", command, got, want)
	}
}

func TestGuestBashHasJobControl(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.enter(`$R do -- env PS1='guest> ' bash --norc`)
		if warnings := s.expect("guest> "); warnings != "" {
			s.t.Errorf("bash said %q", warnings)
		}
		s.awaitRaw()
		s.enter(`sh -c 'echo ready; exec sed -u s/ping/pong/'`)
		s.expect("ready\r\n")
		s.enter("ping")
		s.expect("pong")
		s.press(ctrlZ)
		s.expect("Stopped")
		s.expect("guest> ")
		s.enter("fg")
		s.expect("s/ping/pong/'\r\n")
		s.enter("ping")
		s.expect("pong")
		s.press(ctrlC)
		s.expect("guest> ")
		s.enter("echo status $?")
		s.expect("status 130\r\n")
		s.expect("guest> ")
		s.enter("exit 7")
		s.ends(7)
	})
}

func TestCtrlCEndsTheWholeJob(t *testing.T) {
	onTerminal(t, func(s *session) {
		// bash outlives SIGINT unless its child dies of it too.
		s.enter(`$R do -- bash -c 'sh -c "echo ready; exec sleep 1000"; echo survived'`)
		s.expect("ready")
		s.press(ctrlC)
		s.ends(130)

		s.enter(`$R do -- cat`)
		s.awaitRaw()
		s.press(ctrlC)
		s.ends(130)
	})
}

func TestCtrlZSuspendsAGuestThatOnlyPrints(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.enter(`$R do -- sh -c 'trap "echo continued; exit 4" CONT; echo ready; while :; do :; done'`)
		s.expect("ready")
		s.press(ctrlZ)
		s.expect("Stopped")
		s.expect("host$ ")
		s.enter("fg")
		s.expect("\r\ncontinued\r\n")
		s.ends(4)
	})
}

func TestGuestThatStopsItselfGivesTheTerminalBack(t *testing.T) {
	onTerminal(t, func(s *session) {
		// The child speaks once its parent has stopped.
		s.enter(`$R do -- sh -c 'read line; (until grep -q "^State:.T" /proc/1/status; do :; done; echo asleep) & kill -STOP $$; echo awake; exit 4'`)
		s.awaitRaw()
		s.enter("line")
		s.expect("asleep")
		s.press(ctrlZ)
		s.expect("Stopped")
		s.expect("host$ ")
		s.enter("fg")
		s.expect("awake\r\n")
		s.ends(4)
	})
}

func TestWindowSizeFollowsTheTerminal(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.enter(`$R do -- sh -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.01; done'`)
		s.expect("24 80\r\n")
		s.resize(50, 132)
		s.expect("50 132\r\n")
		s.ends(0)
	})
}

func TestOnlySomeStreamsAreTerminals(t *testing.T) {
	onTerminal(t, func(s *session) {
		const which = `$R do -- sh -c 'for i in 0 1 2; do [ -t $i ] && printf $i; done; echo'`
		s.prints(which, "012\r\n")
		s.prints(which+" </dev/null", "12\r\n")
		s.prints(which+" 2>/dev/null", "01\r\n")
		s.prints(which+" | cat", "02\r\n")
		s.prints(`printf 'a\nb\n' | $R do -- cat`, "a\r\nb\r\n")
		s.prints(`$R do -- printf 'a\n' | od -An -c`, "   a  \\n\r\n")

		s.enter(`$R do -- sed -u s/ping/pong/ | cat`)
		s.awaitRaw()
		s.press("ping\r" + ctrlD)
		// The echo and the pipe reach the terminal by different ways, in either order.
		if got := s.ends(0); got != "ping\r\npong\r\n" && got != "pong\r\nping\r\n" {
			s.t.Errorf("got %q", got)
		}

		s.enter(`echo data | $R do -- sh -c 'read key </dev/tty; echo "$key $(cat)"'`)
		s.awaitRaw()
		s.enter("key")
		s.expect("key data\r\n")
		s.ends(0)
	})
}

func TestTypingAheadGoesToWhoeverReadsIt(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.press("$R do -- sleep 0.1\recho $((6*7))\r")
		s.expect("42\r\n")
		s.expect("host$ ")

		s.press("$R do -- wc -c\rabc\rde" + ctrlD + ctrlD)
		s.expect("6\r\n")
		s.ends(0)
	})
}

func TestBackgroundJobRunsToItsEnd(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.enter(`$R do -- sh -c 'echo printed; exit 3' & wait $!`)
		s.expect("printed\r\n")
		s.ends(3)
	})
}

func TestAllOutputArrives(t *testing.T) {
	onTerminal(t, func(s *session) {
		s.enter(`$R do -- seq 20000`)
		if got := strings.Fields(s.ends(0)); len(got) != 20000 || got[len(got)-1] != "20000" {
			s.t.Errorf("got %d lines", len(got))
		}
	})
}

func TestTerminalIsRestoredAfterASignal(t *testing.T) {
	onTerminal(t, func(s *session) {
		for _, c := range []struct {
			victim string
			signal unix.Signal
		}{{"redoubt", unix.SIGTERM}, {"redoubt", unix.SIGHUP}, {"redoubt-sentry", unix.SIGKILL}} {
			s.enter(`$R do -- cat`)
			s.awaitRaw()
			pid, err := unix.IoctlGetInt(int(s.master.Fd()), unix.TIOCGPGRP)
			s.check(err)
			if c.victim != "redoubt" {
				pid = harness.Child(s.t, pid, c.victim)
			}
			s.check(unix.Kill(pid, c.signal))
			s.ends(128 + int(c.signal))
		}
	})
}

func TestBundleCanAskForATerminal(t *testing.T) {
	onTerminal(t, func(s *session) {
		dir := filepath.Join(s.dir, "bundle")
		s.check(makeBundle(dir, `{"process": {"terminal": true}}`, []string{"sh", "-c", "tty; stty size"}))
		var owner unix.Stat_t
		s.check(unix.Stat(s.dir, &owner))
		s.check(give(dir, harness.User{UID: int(owner.Uid), GID: int(owner.Gid)}))
		s.prints(`$R run --bundle bundle one`, "/dev/pts/0\r\n24 80\r\n")
	})
}
