package engines

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestRun(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		got := attempt(t, input("typed\n"), e.command("run", "--rm", "-i", "-e", "WORD=set", "-w", "/www", "-h", "box", image,
			"sh", "-c", "echo $(cat) $WORD $PWD $(hostname) $HOME $$; uname -r >&2; exit 7")...)
		equal(t, "output", got.stdout, "typed set /www box /root 1")
		equal(t, "exit status, with "+got.stderr, got.status, 7)
		if !underRunc() {
			contains(t, "the kernel's release", got.stderr, "redoubt")
		}
	})
}

func TestLongOutputArrivesWhole(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		for _, terminal := range []string{"--tty=false", "--tty=true"} {
			lines := strings.Fields(e.script("seq 20000", terminal).output(t))
			equal(t, "lines with "+terminal, len(lines), 20000)
		}
	})
}

func TestTerminal(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		useShell(t, e.command("run", "-it", "--name", e.reserve(), image, "sh")...)
	})
}

func TestExecOnATerminal(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		useShell(t, e.command("exec", "-it", e.start(image), "sh")...)
	})
}

func TestExec(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image)
		got := attempt(t, input("typed\n"), e.command("exec", "-i", "-u", "guest", "-e", "WORD=set", "-w", "/www", name,
			"sh", "-c", "echo $(cat) $WORD $PWD $(id -u) $(cat /proc/1/comm); echo aside >&2; exit 3")...)
		equal(t, "result", got, result{"typed set /www 1000 probe", "aside", 3})

		got = e.try("exec", name, "no-such-program")
		contains(t, "the error", got.stdout+got.stderr, "no-such-program")
		if got.status != 126 && got.status != 127 {
			t.Errorf("exit status %d for a missing program", got.status)
		}

		e.must("exec", "--detach", name, "sh", "-c", "echo detached >/tmp/note; exec sleep 1000")
		await(t, "detached", func() string { return e.try("exec", name, "cat", "/tmp/note").stdout })
		e.must("stop", name)
		equal(t, "exit status", e.inspect(name, ".State.ExitCode"), "0")
	})
}

func TestLogsAndStop(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image, "sh", "-c", "trap 'echo leaving; exit 4' TERM; echo aside >&2; echo ready; sleep 1000 & wait")
		e.awaitLog(name, "ready")
		e.must("stop", name)
		equal(t, "logs", e.try("logs", name), result{"ready\nleaving", "aside", 0})
		equal(t, "exit status", e.inspect(name, ".State.ExitCode"), "4")
	})
}

func TestKill(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image, "sh", "-c", "trap 'echo signalled' USR1; echo ready; while :; do sleep 1000 & wait; done")
		e.awaitLog(name, "ready")
		// The first process ignores a signal that it does not handle.
		e.must("kill", "--signal", "HUP", name)
		e.must("kill", "--signal", "USR1", name)
		e.awaitLog(name, "signalled")
		e.must("kill", name)
		equal(t, "exit status", e.must("wait", name), "137")
	})
}

func TestPause(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		folder := t.TempDir()
		ticks := func() string { return readFile(filepath.Join(folder, "ticks")) }
		name := e.start("-v", folder+":/out", image, "sh", "-c", "while :; do echo -n . >>/out/ticks; sleep 0.01; done")
		await(t, "...", ticks)
		e.must("pause", name)
		equal(t, "status", e.inspect(name, ".State.Status"), "paused")
		before := ticks()
		time.Sleep(500 * time.Millisecond)
		equal(t, "ticks while paused", ticks(), before)
		e.must("unpause", name)
		await(t, before+"...", ticks)
		if e.name == "docker" {
			e.must("pause", name)
			e.must("kill", name)
			equal(t, "exit status of one killed while paused", e.must("wait", name), "137")
		}
	})
}

func TestInit(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start("--init", image, "sh", "-c", "echo parent $PPID; exec sleep 1000")
		e.awaitLog(name, "parent 1")
		e.must("stop", name)
		equal(t, "exit status", e.inspect(name, ".State.ExitCode"), "143")
	})
}

func TestUserAndPrivileges(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		equal(t, "identity", e.script("echo $(id -u) $(id -G); touch /etc/x 2>&1 || :; echo reopened >/dev/stdout", "--user", "1000:1000", "--group-add", "2000").output(t),
			"1000 1000 2000\ntouch: /etc/x: Permission denied\nreopened")
		const status = "echo $(grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status) $(ulimit -n)"
		equal(t, "confinement", e.script(status, "--cap-drop=ALL", "--cap-add=CHOWN", "--security-opt=no-new-privileges", "--ulimit=nofile=123:123", "--ulimit=nproc=4096:4096").output(t),
			"CapEff: 0000000000000001 NoNewPrivs: 1 Seccomp: 2 123")
	})
}

func TestPrivileged(t *testing.T) {
	long(t)
	if !canLowerOOMScores() && underRunc() {
		t.Skip("runc cannot grant a capability that it lacks")
	}
	eachEngine(t, func(t *testing.T, e engine) {
		equal(t, "mounting", e.script("mount -t tmpfs own /www; grep -c '^own /www' /proc/mounts", "--privileged").output(t), "1")
	})
}

func TestHealthCheck(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "docker")
	name := e.start("--health-cmd", "test -e /www/index.html", "--health-interval", "200ms", image)
	await(t, `"healthy"`, func() string { return e.inspect(name, "json .State.Health.Status") })
}

func TestTopListsOnlyTheContainer(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "docker")
	// The guest has PIDs from 1 to 21, which on the host are those of other programs.
	name := e.start(image, "sh", "-c", "for i in $(seq 20); do sleep 1000 & done; echo ready; wait")
	e.awaitLog(name, "ready")
	rows := strings.Split(e.must("top", name, "-o", "pid,args"), "\n")[1:]
	if len(rows) == 0 {
		t.Error("no process is listed")
	}
	id := e.inspect(name, ".Id")
	for _, row := range rows {
		contains(t, "the cgroups of "+row, readFile("/proc/"+strings.Fields(row)[0]+"/cgroup"), id)
	}
}

func TestKillAllOnAStoppedContainer(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "podman")
	name := e.start(image, "true")
	e.must("wait", name)
	e.must("rm", name)

	// containerd does this before it deletes a container.
	bundle := newBundle(t, t.TempDir(), `"true"`, "")
	id := newName()
	toNowhere := func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = nil, os.Stderr }
	attempt(t, toNowhere, installed, "create", "--bundle", bundle, id).output(t)
	attempt(t, nil, installed, "start", id).output(t)
	await(t, `"stopped"`, func() string { return attempt(t, nil, installed, "state", id).output(t) })
	attempt(t, nil, installed, "kill", "--all", id, "9").output(t)
	attempt(t, nil, installed, "delete", id).output(t)
}

func TestBuild(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "docker")
	folder := t.TempDir()
	writeFile(t, filepath.Join(folder, "source"), "copied\n")
	writeFile(t, filepath.Join(folder, "Dockerfile"), "FROM "+image+`
		COPY source /source
		RUN tr a-z A-Z </source >/built && uname -r >/kernel && rm /www/index.html && mkdir /owned && chown guest /owned
		RUN wget -qO /fetched `+hostServer(t)+`
		USER guest
		RUN id -un >/owned/who`)
	e.must("build", "--cgroup-parent", cgroupParent, "--tag", "localhost/built", folder)
	equal(t, "the image", e.must("run", "--rm", "localhost/built", "sh", "-c", "cat /built /owned/who /fetched; ls /www"), "COPIED\nguest\nfrom the host")
	if !underRunc() {
		contains(t, "the kernel that built it", e.must("run", "--rm", "localhost/built", "cat", "/kernel"), "redoubt")
	}
}

func TestUserNamespace(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "podman")
	folder := harness.User{UID: 100000, GID: 100000}.Folder(t)
	got := e.script("echo $(id -u) $(cat /proc/self/uid_map) $(stat -c %u /bin/sh /out); touch /out/file; chown 7:8 /out/file",
		"--uidmap=0:100000:65536", "--gidmap=0:100000:65536", "-v", folder+":/out")
	equal(t, "inside", got.output(t), "0 0 100000 65536 0 0")
	equal(t, "the owner on the host", attempt(t, nil, "stat", "-c", "%u:%g", folder+"/file").output(t), "100007:100008")
}

func TestSettingsAndMasks(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		got := e.script(`cat /proc/sys/net/core/somaxconn /proc/sys/kernel/msgmax; head -c 3 /dev/blank | wc -c
			(echo x >/proc/sys/kernel/domainname) 2>&1 | grep -o Read-only; unshare -m true 2>&1 | grep -o 'not permitted'`,
			"--sysctl=net.core.somaxconn=99", "--sysctl=kernel.msgmax=4000", "--device=/dev/zero:/dev/blank")
		equal(t, "output", got.output(t), "99\n4000\n3\nRead-only\nnot permitted")
	})
}

func TestContainerEndsWithItsHostProcess(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image)
		attempt(t, nil, "sh", "-c", "kill -KILL "+e.inspect(name, ".State.Pid")).output(t)
		equal(t, "exit status", e.must("wait", name), "137")
		e.must("start", name)
		equal(t, "once started again", e.in(name, "echo alive"), "alive")
	})
}

func TestPodmanPod(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "podman")
	pod := newName()
	id := e.must("pod", "create", "--name", pod, "--cgroup-parent", cgroupParent, "--infra-image", image, "--infra-command", "probe idle")
	t.Cleanup(func() {
		e.must("pod", "rm", "--force", "--time=0", pod)
		// Podman leaves the pod's own cgroup in some hierarchies, under any runtime.
		for _, folder := range cgroupsBeneath(cgroupParent + "/" + id) {
			_ = os.Remove(folder)
		}
	})
	e.startServer("--pod", pod)
	equal(t, "the page on the pod's loopback", e.script("wget -qO- http://127.0.0.1", "--pod", pod).output(t), "served")
}

func TestJoiningAContainersProcesses(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		other := "container:" + e.start(image)
		equal(t, "process 1", e.script("cat /proc/1/comm", "--pid", other, "--network", other).output(t), "probe")
	})
}
