package dist

import (
	"debug/buildinfo"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A build is a clone in which `make dist` has run.
type build struct{ clone, commit, tarball, deb string }

func TestPackages(t *testing.T) {
	if !*all {
		t.Skip("make test-dist runs it")
	}
	b := build{clone: filepath.Join(publicFolder(t), "clone")}
	run(t, in("../..", nil, "git", "clone", "--quiet", ".", b.clone))
	b.commit = run(t, in(b.clone, nil, "git", "rev-parse", "HEAD"))
	run(t, in(b.clone, nil, "make", "dist"))
	b.tarball, b.deb = only(t, b.clone+"/bin/dist/*.tar.gz"), only(t, b.clone+"/bin/dist/*.deb")

	t.Run("checksums", b.checksums)
	t.Run("tarball", b.unpack)
	t.Run("deb", b.installAndPurge)
	t.Run("apparmor", b.appArmor)
	t.Run("lintian", b.lintian)
	t.Run("reproducible", b.again)
	t.Run("from-source", b.fromSource)
	t.Run("go-install", b.goInstall)
}

func (b build) checksums(t *testing.T) {
	got := run(t, in(filepath.Dir(b.deb), []string{"LC_ALL=C"}, "sha256sum", "--check", "--strict", "SHA256SUMS"))
	if want := filepath.Base(b.tarball) + ": OK\n" + filepath.Base(b.deb) + ": OK"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func (b build) unpack(t *testing.T) {
	prefix := publicFolder(t)
	run(t, in(prefix, nil, "sh", "-c", `umask 022; tar -xzf "$0" --strip-components=1`, b.tarball))
	binary := prefix + "/bin/redoubt"
	checkInstalled(t, b.commit, binary)

	program, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is not static")
	}
	run(t, in(prefix+"/share", nil, "diff", "-r", "redoubt", b.clone+"/deploy"))
	run(t, in(prefix+"/share", nil, "ls", "man/man1/redoubt-do.1", "doc/redoubt/install.md", "doc/redoubt/copyright",
		"bash-completion/completions/redoubt", "zsh/site-functions/_redoubt", "fish/vendor_completions.d/redoubt.fish"))

	// The linker's own record says what needs a notice.
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		t.Fatal(err)
	}
	linked := []string{"======== Go " + info.GoVersion}
	for _, m := range info.Deps {
		linked = append(linked, "======== "+m.Path+" "+m.Version)
	}
	slices.Sort(linked)
	notices := run(t, in(prefix, nil, "cat", "share/doc/redoubt/THIRD-PARTY-NOTICES"))
	if diff := cmp.Diff(linked, regexp.MustCompile(`(?m)^======== .*`).FindAllString(notices, -1)); diff != "" {
		t.Errorf("-linked +notices:\n%s", diff)
	}
}

// again builds as someone else would: elsewhere, later, and with other settings.
func (b build) again(t *testing.T) {
	env := []string{"TZ=Asia/Kathmandu", "LC_ALL=C", "GOMAXPROCS=3", "GOAMD64=v2", "CGO_ENABLED=1", "GOFLAGS=-tags=other", "USER=other", "XDG_STATE_HOME=/other"}
	if *cold {
		env = append(env, "GOCACHE="+t.TempDir())
	}
	cmd := in(t.TempDir(), env, "sh", "-ec", `umask 077
		git clone --quiet "$0" 'another place'
		cd 'another place'
		git ls-files -z | xargs -0 touch -d 2001-02-03
		echo '*~' >>.git/info/exclude
		touch deploy/podman.conf~
		make dist >&2
		cat bin/dist/SHA256SUMS`, b.clone)
	// In a user namespace it has another ID, and can still use the go command's caches.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid() + 4242, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid() + 4242, HostID: os.Getgid(), Size: 1}},
	}
	if first, second := run(t, in(b.clone, nil, "cat", "bin/dist/SHA256SUMS")), run(t, cmd); first != second {
		t.Errorf("first:\n%s\nsecond:\n%s", first, second)
	}
}

func (b build) fromSource(t *testing.T) {
	version := func() string { return run(t, in(b.clone, nil, "bin/redoubt", "--version")) }
	run(t, in(b.clone, []string{"GOFLAGS=-buildvcs=false"}, "make", "build"))
	checkVersion(t, version(), b.commit)

	run(t, in(b.clone, nil, "touch", "uncommitted"))
	defer run(t, in(b.clone, nil, "rm", "uncommitted"))
	run(t, in(b.clone, []string{"GOFLAGS=-trimpath"}, "go", "build", "-o", "bin/", "./cmd/redoubt"))
	checkVersion(t, version(), b.commit+"-dirty")
}

// goInstall has a module cache of its own, which keeps this clone out of the user's.
// The dependencies come from the user's, and are verified as usual.
func (b build) goInstall(t *testing.T) {
	cache, proxy, _ := strings.Cut(run(t, in("/", nil, "go", "env", "GOMODCACHE", "GOPROXY")), "\n")
	bin := publicFolder(t)
	run(t, in(bin, []string{
		"GOBIN=" + bin, "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-trimpath -modcacherw",
		"GOPROXY=file://" + cache + "/cache/download," + proxy, "GOPRIVATE=" + module,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + b.clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", module+"/cmd/redoubt@"+b.commit))
	want := b.commit[:12]
	if tag := run(t, in(b.clone, nil, "git", "tag", "--points-at", "HEAD", "v*")); tag != "" {
		want = "(" + strings.ReplaceAll(regexp.QuoteMeta(tag), "\n", "|") + ")"
	}
	checkInstalled(t, want, bin+"/redoubt")
}
