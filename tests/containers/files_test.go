package containers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// edits changes a folder in each way that raises an event.
const edits = "echo a > file; chmod 600 file; mv file moved; ln moved link; truncate -s 0 link; rm moved link; mkdir folder; rmdir folder old; : > end"

const editEvents = `create /v/file
modify /v/file
close /v/file
attrib /v/file
from /v/file
to /v/moved
create /v/link
modify /v/link
close /v/link
delete /v/moved
delete /v/link
create /v/folder
delete /v/folder
gone /v/old
delete /v/old`

func TestEachEditRaisesItsEventsOnce(t *testing.T) {
	everywhere(t, func(r runtime) {
		volume := r.folder()
		c := r.describe().bind(volume, "/v").start()
		for who, edit := range map[string]func(){
			"the host's":  func() { r.must(exec.Command("sh", "-c", "cd "+volume+"; "+edits).Run()) },
			"the guest's": func() { c.sh("cd /v; " + edits) },
		} {
			c.sh("rm -f /v/end; mkdir /v/old; ls /v/old")
			events := c.background("/tool watch /v /v/old")
			edit()
			r.same("the list of "+who+" edits", events(), editEvents)
		}
	})
}

func TestAFileBoundAloneFollowsTheHost(t *testing.T) {
	everywhere(t, func(r runtime) {
		folder := r.folder()
		file := filepath.Join(folder, "file")
		r.must(os.WriteFile(file, []byte("old"), 0o644))
		c := r.describe().bind(file, "/etc/setting").bind(r.folder(), "/v").start()
		output, wait := r.begin("exec", c.id, toolPath, "watch", "/etc/setting", "/v")
		r.eventually("the guest watches", func() bool { return output() != "" })
		r.must(exec.Command("sh", "-c", "echo er >> "+file).Run())
		r.eventually("the guest has heard", func() bool { return strings.Contains(output(), "close") })
		r.same("the file", c.sh("cat /etc/setting; echo guest >> /etc/setting; : > /v/end"), "older")
		r.must(wait())
		r.same("the events", output(), "ready"+strings.Repeat("\nmodify /etc/setting\nclose /etc/setting", 2))
		text, _ := os.ReadFile(file)
		r.same("the host's file", string(text), "older\nguest\n")
	})
}

// The gofer's rights are given by path, and none of these files is plainly beneath its export.
func TestFilesWorkWhereverTheHostKeepsThem(t *testing.T) {
	const host = `cd "$0"; mkdir -p lower/d upper work volume/nested volume/layered elsewhere; mount -t tmpfs none volume/nested
		echo old | tee lower/d/file lower/alone elsewhere/alone > /dev/null
		mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none volume/layered
		mkdir volume/nested/d; echo old > volume/nested/d/file; touch volume/covered; mount --bind elsewhere/alone volume/covered
		exec "$@"`
	const guest = `for d in /v/nested /v/layered; do cd $d
			echo new >> d/file; mkdir e; mv d/file e; ln e/file d/link; ls d
			exec 3< e/file; rm -r d e; truncate -s 6 /proc/self/fd/3; cat /proc/self/fd/3; echo
		done
		for f in /v/covered /alone; do truncate -s 2 $f; echo k >> $f; cat $f; done
		echo old > /v/leaves; exec 3< /v/leaves; mv /v/leaves /v/left; echo new >> /proc/self/fd/3; cat <&3`
	everywhere(t, func(r runtime) {
		top := r.folder()
		c := r.describe().bind(top+"/volume", "/v").bind(top+"/volume/layered/alone", "/alone")
		c.spec.Process.Args = []string{"sh", "-ec", guest}
		c.write()
		// The folder is a tmpfs, since an overlayfs cannot keep its changes on another.
		c.command = append([]string{harness.Tool(t, "unshare"), "--mount", "sh", "-ec", `mount -t tmpfs none "$0"; ` + host, top}, c.command...)
		r.same("the output", c.do("run", "--bundle", c.bundle, c.id), "link\nold\nne\nlink\nold\nne\nolk\nolk\nold\nnew")
	})
}

func TestAnOpenFileWorksAfterTheHostMovesItOutOfReach(t *testing.T) {
	const askErrata, followsMovedFiles = 2, 1 << 2
	if fixed, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, askErrata); confine.LandlockVersion() > 0 && (errno != 0 || fixed&followsMovedFiles == 0) {
		t.Skip("the host's Landlock lacks the fix for its erratum 3")
	}
	everywhere(t, func(r runtime) {
		volume, away := r.folder(), filepath.Join(r.folder(), "file")
		c := r.describe().bind(volume, "/v").start()
		finish := c.background(`exec 3> /v/file; echo ready; while [ -e /v/file ]; do sleep 0.02; done
			echo written >&3; chmod 600 /proc/self/fd/3; dd bs=1 seek=5 count=0 status=none of=/proc/self/fd/3`)
		r.must(os.Rename(filepath.Join(volume, "file"), away))
		r.same("the errors", finish(), "")
		text, _ := os.ReadFile(away)
		r.same("the file", string(text), "writt")
	})
}

func TestWritesReachTheRootUnlessThereIsAnOverlay(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"none": "root volume", "root:memory": "volume", "all:memory": ""} {
		t.Run(flag, func(t *testing.T) {
			r := redoubt(t, "--overlay2="+flag)
			volume, file := r.folder(), filepath.Join(r.folder(), "file")
			r.must(os.WriteFile(file, nil, 0o644))
			c := r.describe().bind(volume, "/v").bind(file, "/file").start()
			r.same("what the guest reads", c.sh("ls / > /dev/null; echo root > /made; echo volume > /v/made; echo file > /file; cat /made /v/made /file"), "root\nvolume\nfile")
			inRoot, _ := os.ReadFile(c.root() + "/made")
			inVolume, _ := os.ReadFile(volume + "/made")
			r.same("what the host has", strings.Join(strings.Fields(string(inRoot)+string(inVolume)), " "), want)
			r.must(os.WriteFile(c.root()+"/copied", nil, 0o644))
			r.same("a file copied in", c.sh("ls / | grep copied"), "copied")
		})
	}
}

func TestMountOptions(t *testing.T) {
	everywhere(t, func(r runtime) {
		volume := r.folder()
		r.must(os.WriteFile(volume+"/script", []byte("#!/bin/sh\n"), 0o755))
		c := r.describe().bind(volume, "/ro", "ro").bind(volume, "/noexec", "noexec").
			mount("tmpfs", "tmpfs", "/small", "size=64k", "nr_inodes=3", "mode=750", "uid=7", "gid=8", "noatime").
			mount("tmpfs", "tmpfs", "/filled", "tmpcopyup", "shared").bind("/dev/zero", "/zeros")
		r.must(os.MkdirAll(c.root()+"/filled/folder", 0o755))
		r.must(os.WriteFile(c.root()+"/filled/folder/file", []byte("copied\n"), 0o640))
		r.must(os.Chown(c.root()+"/filled/folder/file", 5, 6))
		r.must(os.Symlink("folder/file", c.root()+"/filled/link"))
		c.spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/more/null", Type: "c", Major: 1, Minor: 3, FileMode: new(os.FileMode(0o640)), UID: new(uint32(3))}}
		c.start()
		for script, want := range map[string]string{
			"touch /ro/new":  "Read-only file system",
			"/noexec/script": "Permission denied",
			"stat -c '%a %u %g' /small; stat -fc '%b %c' /small":            "750 7 8\n16 3",
			"grep ' /small ' /proc/self/mountinfo":                          "noatime",
			"grep ' /filled ' /proc/self/mountinfo":                         "shared:",
			"cat /filled/link; stat -Lc '%a %u %g' /filled/link":            "copied\n640 5 6",
			"head -c 3 /zeros | od -An -tx1":                                "00 00 00",
			"echo > /dev/more/null && stat -c '%a %u %t:%T' /dev/more/null": "640 3 1:3",
		} {
			if got := c.sh(script + "; true"); !strings.Contains(got, want) {
				r.Errorf("%s printed %q, want %q", script, got, want)
			}
		}
	})
}

func TestFilesOnTheHostHaveTheMappedOwners(t *testing.T) {
	everywhere(t, func(r runtime) {
		const first = 200_000
		c := r.describe()
		// The tool is in a folder that a mapped root could not enter.
		c.spec.Mounts = c.spec.Mounts[:len(c.spec.Mounts)-1]
		r.must(os.Chown(c.root(), first, first))
		r.must(os.WriteFile(c.root()+"/unmapped", nil, 0o644))
		mappings := []specs.LinuxIDMapping{{HostID: first, Size: 1000}}
		c.spec.Linux.UIDMappings, c.spec.Linux.GIDMappings = mappings, mappings
		c.spec.Linux.Namespaces = append(c.spec.Linux.Namespaces, specs.LinuxNamespace{Type: "user"})
		c.spec.Linux.Sysctl = map[string]string{"net.ipv4.ip_unprivileged_port_start": "70"}
		c.start()
		r.same("a setting of its network", c.sh("cat /proc/sys/net/ipv4/ip_unprivileged_port_start"), "70")
		r.same("the guest's view",
			c.sh("id -u; touch /made /given; chown 5:6 /given; stat -c %u:%g /made /given /unmapped /tmp; echo $(cat /proc/self/uid_map)"),
			"0\n0:0\n5:6\n65534:65534\n0:0\n0 200000 1000")
		r.same("a write to a file of the host's root", c.sh("exec 2>/dev/null; echo > /unmapped || echo denied"), "denied")
		for name, want := range map[string]string{"made": "200000:200000", "given": "200005:200006", "proc": "200000:200000"} {
			var stat syscall.Stat_t
			r.must(syscall.Stat(c.root()+"/"+name, &stat))
			r.same("the host's owner of "+name, fmt.Sprintf("%d:%d", stat.Uid, stat.Gid), want)
		}
		if output, err := r.try("exec", "--user=1000", c.id, "true"); err == nil {
			r.Errorf("a user who is not mapped could run: %s", output)
		}
	})
}

func TestHostSocketsAreClosedUnlessAllowed(t *testing.T) {
	t.Parallel()
	for flag, allows := range map[string]struct{ open, create bool }{"none": {}, "open": {open: true}, "create": {create: true}, "all": {true, true}} {
		for _, network := range []string{"unix", "unixpacket"} {
			t.Run(flag+"/"+network, func(t *testing.T) {
				r := redoubt(t, "--host-uds="+flag)
				volume, err := os.MkdirTemp("", "sockets") // A socket's path is short.
				r.must(err)
				defer func() { _ = os.RemoveAll(volume) }()
				listener, err := net.Listen(network, volume+"/hosts")
				r.must(err)
				defer listener.Close()
				go func() {
					if c, err := listener.Accept(); err == nil {
						shout(c)
					}
				}()
				c := r.describe().bind(volume, "/v").start()
				answer := c.sh("/tool ask " + network + " /v/hosts hello; true")
				if allows.open && answer != "HELLO" || !allows.open && !strings.Contains(answer, "connection refused") {
					r.Errorf("the guest's connection got %q", answer)
				}

				c.background("umask 077; /tool serve " + network + " /v/guests")
				r.same("the mode of the guest's socket", c.sh("stat -c %A /v/guests"), "srwx------")
				text := "hello"
				if network == "unix" {
					text = strings.Repeat(text, 200_000)
				}
				answer, err = ask(network, volume+"/guests", text)
				if allows.create && answer != strings.ToUpper(text) || !allows.create && err == nil {
					r.Errorf("the host's connection got %d bytes, %v", len(answer), err)
				}
			})
		}
	}
}
