package workspace

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// changesFiles reports whether a thread is about to make a call that can change a file.
func changesFiles(regs *unix.PtraceRegs) bool {
	if int64(regs.Rax) != -int64(unix.ENOSYS) {
		return false // The call is returning.
	}
	switch regs.Orig_rax {
	case unix.SYS_OPENAT:
		return regs.Rdx&unix.O_CREAT != 0
	case unix.SYS_PWRITE64, unix.SYS_COPY_FILE_RANGE, unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_SYNCFS, unix.SYS_RENAMEAT,
		unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT, unix.SYS_MKNODAT, unix.SYS_FCHMOD,
		unix.SYS_FCHMODAT, unix.SYS_FCHOWN, unix.SYS_UTIMENSAT:
		return true
	}
	return false
}

// killAtStep kills a command before its step'th call that can change a file. It reports
// whether there were so many.
func (l *lab) killAtStep(cmd *exec.Cmd, step int) (killed bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Ptrace, cmd.SysProcAttr.Setpgid = true, true
	if err := cmd.Start(); err != nil {
		l.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }() // The status has been taken.
	for pid, started := cmd.Process.Pid, false; ; started = true {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		signal := 0
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			l.Fatal(err)
		case !status.Stopped() && thread == pid:
			return killed
		case !status.Stopped():
			continue
		case !started:
			if err := unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL); err != nil {
				l.Fatal(err)
			}
		case status.StopSignal() == unix.SIGTRAP|0x80:
			var regs unix.PtraceRegs
			if unix.PtraceGetRegs(thread, &regs) == nil && changesFiles(&regs) {
				if step--; step == 0 {
					killed = unix.Kill(pid, unix.SIGKILL) == nil
				}
			}
		case status.StopSignal() != unix.SIGTRAP && status.StopSignal() != unix.SIGSTOP:
			signal = int(status.StopSignal())
		}
		_ = unix.PtraceSyscall(thread, signal) // It fails for a thread that has been killed.
	}
}

// inMemory returns a folder of the user's that spares a test the wait for a disk, if there is one.
func inMemory(t *testing.T, user harness.User) string {
	dir, err := os.MkdirTemp("/dev/shm", "redoubt-test-")
	if err != nil {
		return user.Folder(t)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chown(dir, user.UID, user.GID); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestApplyKilledAtEveryStep(t *testing.T) {
	const project = `mkdir -p moved/in shut to-file; for f in edited gone run moved/in/f shut/f to-file/f to-folder; do echo $f > $f; done; chmod 555 shut`
	const changes = `echo more >> edited; rm gone; chmod +x run; mv moved there; ln -s edited link
		chmod u+w shut; echo new > shut/f; chmod u-w shut; mkdir -p made/deep; echo x > made/deep/f; chmod 500 made/deep made
		rm -r to-file to-folder; echo file > to-file; mkdir to-folder; echo inner > to-folder/f`
	const view = `find . -mindepth 1 -printf '%p %M %l\n' | sort; find . -type f | sort | xargs cat`
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, user harness.User) {
		t.Parallel()
		l := newLabIn(t, user, harness.Platforms[0], inMemory(t, user))
		l.host(project)
		before, direct := l.tree(), l.twin("direct")
		l.twin("saved")
		direct.host(changes)
		after := direct.tree()
		l.guest(changes)
		l.in(l.top).host("cp -a state saved-state")

		step := 1
		for ; l.killAtStep(l.redoubtCommand("apply", "w"), step); step++ {
			now := l.tree()
			for path, file := range now {
				if file != before[path] && file != after[path] && file[0] != 'd' && !strings.Contains(path, ".redoubt-apply-") {
					t.Fatalf("step %d: %s is neither old nor new: %s", step, path, file)
				}
			}
			for path, old := range before {
				if fresh := after[path]; now[path] == "" && fresh != "" && (old[0] == 'd') == (fresh[0] == 'd') {
					t.Fatalf("step %d: %s is missing", step, path)
				}
			}
			switch step % 3 {
			case 1:
				l.equal(fmt.Sprint("the guest's view after step ", step), l.guest(view), direct.host(view))
			case 2:
				l.killAtStep(l.redoubtCommand("apply", "w"), 1+step/2)
			}
			l.redoubt(0, "apply", "w")
			l.equal(fmt.Sprint("the tree after step ", step), l.tree(), after)
			l.isSpent()
			l.in(l.top).host("chmod -R u+w project; rm -r project state; cp -a saved project; cp -a saved-state state")
		}
		l.equal("the tree after a whole apply", l.tree(), after)
		if step < 50 {
			t.Fatalf("apply had only %d steps", step)
		}
		t.Logf("%d steps", step)
	})
}

// TestSandboxKilled kills each of a sandbox's processes in the middle of its work. The next run
// must see every change that had returned, and no file half copied or half renamed.
func TestSandboxKilled(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir big; for i in $(seq 40); do seq 20000 > big/$i; done; echo 0 > count`)
		before := l.tree()
		for round := range 9 {
			cmd := l.guestCommand(`i=$(cat count); while :; do i=$((i+1)); [ $i -gt 40 ] || echo end >> big/$i
				rm -rf next; mkdir next; echo $i > next/count; mv next/count count; echo $i; done`)
			out, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				l.Fatal(err)
			}
			lines, last := bufio.NewScanner(out), 0
			for range 2 {
				lines.Scan()
			}
			victims := append([]int{cmd.Process.Pid}, harness.Children(cmd.Process.Pid)...)
			if len(victims) < 3 {
				l.Fatalf("found only the processes %v", victims)
			}
			time.Sleep(time.Duration(round) * 700 * time.Microsecond)
			if err := unix.Kill(victims[round%len(victims)], unix.SIGKILL); err != nil {
				l.Fatal(err)
			}
			for more := true; more; more = lines.Scan() {
				last, _ = strconv.Atoi(lines.Text())
			}
			_ = cmd.Wait() // It was killed.
			l.guest(fmt.Sprintf(`[ $(cat count) -ge %d ]; seq 20000 > /tmp/whole
				for f in big/*; do cmp -n $(stat -c %%s /tmp/whole) /tmp/whole $f; done`, last))
		}
		l.equal("the host's tree", l.tree(), before)
		l.redoubt(0, "apply", "w")
		l.host(`[ $(cat count) -ge 18 ]; [ $(tail -n 1 big/2) = end ]`)
		l.isSpent()
	})
}

// TestWhatWasSyncedSurvives kills each process in turn, and then all at once, under a guest that
// has flushed a new file, a host's file and a mapping, and still has them open.
func TestWhatWasSyncedSurvives(t *testing.T) {
	harness.SystemTool(t, "python3")
	const writer = `exec python3 -IS -c 'import mmap, os, sys
name, top = sys.argv[1], os.open(".", os.O_RDONLY)
made, old, mapped = os.open("next", os.O_WRONLY | os.O_CREAT), os.open(name + ".old", os.O_WRONLY | os.O_APPEND), os.open(name + ".mapped", os.O_RDWR)
for fd in made, old: os.write(fd, b"synced\n"); os.fsync(fd)
os.rename("next", name + ".new"); os.fsync(top)
view = mmap.mmap(mapped, 0); view[:3] = b"new"; view.flush()
print(flush=True)
os.read(0, 1)' `
	eachUser(t, func(l *lab) {
		for round, last := 0, false; !last; round++ {
			l.host(fmt.Sprintf(`echo old | tee %d.old %[1]d.mapped`, round))
			cmd := l.guestCommand(writer + strconv.Itoa(round))
			in, _ := cmd.StdinPipe()
			out, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil || !bufio.NewScanner(out).Scan() {
				l.Fatal("the guest did not get to flush: ", err)
			}
			victims := append([]int{cmd.Process.Pid}, harness.Children(cmd.Process.Pid)...)
			if last = round == len(victims); len(victims) < 3 {
				l.Fatalf("found only the processes %v", victims)
			} else if !last {
				victims = victims[round : round+1]
			}
			for i, pid := range victims {
				if err := unix.Kill(pid, unix.SIGKILL); err != nil && i == 0 { // The others may have followed it.
					l.Fatal(err)
				}
			}
			_, _ = in.Close(), cmd.Wait() // It was killed.
			l.redoubt(0, "apply", "w")
			l.equal(fmt.Sprint("round ", round), l.host(fmt.Sprintf(`cat %d.new %[1]d.old %[1]d.mapped | xargs`, round)), "synced old synced new\n")
		}
	})
}

// onSmallDisk runs a script in a mount namespace where a folder is a small filesystem.
func onSmallDisk(t *testing.T, folder, script string) {
	if os.Getuid() != 0 {
		t.Skip("only root can mount a small filesystem for a sandbox")
	}
	l := newLab(t, harness.User{GID: os.Getgid()}, harness.Platforms[0])
	setUp := fmt.Sprintf(`mkdir -p %[1]s; mount -t tmpfs -o size=2m,mode=700 small %[1]s; cd %s; redoubt() { %s "$@"; }
		guest() { redoubt do --workspace w -- sh -ec "$1"; }
		`, l.top+"/"+folder, l.project, harness.Redoubt(t))
	l.expect(0, l.command("unshare", "--mount", "sh", "-exc", prelude+setUp+script))
}

func TestFullWorkspace(t *testing.T) {
	t.Parallel()
	onSmallDisk(t, "state", `seq 500000 > big; cp big ../copy; seq 2000 > small; mkdir d; cp small d/f
		guest 'echo kept > kept
			{ echo more | dd of=big oflag=append conv=notrunc; } 2>&1 | grep -q "No space left"
			mv big other 2>&1 | grep -q "No space left"
			seq 500000 | cmp - big; [ ! -e other ]
			cat /dev/zero 2>&1 > filler | grep -q "No space left"
			mv d e 2>&1 | grep -q "No space left"; cmp d/f small'
		guest '[ $(cat kept) = kept ]; seq 500000 | cmp - big; rm filler; echo more >> small'
		redoubt apply w
		cmp big ../copy; [ $(tail -n 1 small) = more ]; [ "$(echo *)" = "big d kept small" ]
		guest 'cat /dev/zero > filler || :'
		redoubt discard w`)
}

// TestFullWorkspaceTakesNoNames runs out of room for the ledger, and then out of inodes.
func TestFullWorkspaceTakesNoNames(t *testing.T) {
	t.Parallel()
	onSmallDisk(t, "state", `echo old > old
		guest 'cat /dev/zero > filler || :; mkdir d; seq 100000 | sed "s|^|d/$(printf %0200d 0)|" | xargs sh -c "mkdir \"\$@\" || exit 255" - 2>&1 | grep -q "No space left"
			ls d | wc -l > /tmp/made; [ $(cat /tmp/made) -gt 100 ]; rm filler; cp /tmp/made made'
		mount -o remount,nr_inodes=20 ../state
		guest '[ $(ls d | wc -l) = $(cat made) ]; rm -r d made; touch $(seq 20) 2>&1 | grep -q "No space left"
			echo new | tee -a old 2>&1 | grep -q "No space left"; [ $(cat old) = old ]; rm [0-9]*; echo new >> old'
		redoubt apply w
		[ "$(ls; cat old)" = "$(printf "old\nold\nnew")" ]`)
}

func TestFullFolder(t *testing.T) {
	t.Parallel()
	onSmallDisk(t, "project", `echo old > a; echo old > b; head -c 1500k /dev/zero > ballast
		guest 'echo new > a; seq 200000 > b'
		redoubt apply w 2>&1 | grep -q "apply b: no space left"
		[ "$(ls -A | xargs)" = "a b ballast" ]; [ $(cat a) = new ]; [ $(cat b) = old ]
		rm ballast; redoubt apply w; seq 200000 | cmp - b`)
}
