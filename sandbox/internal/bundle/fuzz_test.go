package bundle

import (
	"encoding/gob"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// FuzzConfiguration requires that what is accepted can be sent to a Sentry, and
// means there what it said. Translating a bundle changes no file.
func FuzzConfiguration(f *testing.F) {
	for _, fields := range []string{
		`"hostname": "a", "hooks": {"prestart": [{"path": "/bin/true", "timeout": 1}]}`,
		`"process": {"terminal": true, "consoleSize": {"width": 1}, "env": ["A=1"], "user": {"uid": 1, "umask": 18, "additionalGids": [2]},
			"rlimits": [{"type": "RLIMIT_AS", "soft": 1, "hard": 2}], "capabilities": {"bounding": ["CAP_KILL"]}, "oomScoreAdj": 1}`,
		`"mounts": [{"destination": "/t", "type": "tmpfs", "options": ["size=10%", "mode=755", "nr_inodes=1k", "tmpcopyup"]},
			{"destination": "b", "source": ".", "options": ["rbind", "rro", "rslave"]}, {"destination": "/dev/pts", "type": "devpts", "options": ["gid=5"]}]`,
		`"linux": {"namespaces": [{"type": "pid"}, {"type": "user"}], "uidMappings": [{"hostID": 1, "size": 1}], "gidMappings": [{"size": 1}],
			"maskedPaths": ["/a"], "readonlyPaths": ["/b"], "sysctl": {"net.core.somaxconn": "1"}, "devices": [{"path": "/dev/null", "type": "c", "major": 1, "minor": 3}],
			"resources": {"memory": {"limit": 1, "swap": 2}, "cpu": {"quota": 1, "period": 2, "cpus": "0-1"}, "pids": {"limit": 1}}}`,
		`"linux": {"seccomp": {"defaultAction": "SCMP_ACT_ERRNO", "architectures": ["SCMP_ARCH_X86"],
			"syscalls": [{"names": ["read"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 1, "value": 2, "op": "SCMP_CMP_LE"}]}]}}`,
	} {
		f.Add([]byte(`{"ociVersion": "1.2.0", "root": {"path": "."}, "process": {"args": ["true"], "cwd": "/"}, "linux": {}, ` + fields + "}"))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		spec, err := parse[specs.Spec](text)
		if err != nil || spec.Linux == nil {
			return
		}
		restorePodVolumes(spec)
		b := &Bundle{Dir: dir, Spec: spec}
		if b.translate(spec) != nil {
			return
		}
		if err := gob.NewEncoder(io.Discard).Encode(b.Config); err != nil {
			t.Fatal(err)
		}
		p := b.Config.Process
		if len(p.Args) == 0 || hasZero(strings.Join(p.Args, "")+strings.Join(p.Env, "")) {
			t.Fatalf("accepted the process %+v", p)
		}
		for _, m := range b.Config.Mounts {
			if !path.IsAbs(m.Path) || m.Path != path.Clean(m.Path) || hasZero(m.Path) || m.Size < 0 {
				t.Fatalf("accepted the mount %+v", m)
			}
		}
	})
}
