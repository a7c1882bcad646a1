package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// module makes a component of some files, each of which holds its own path.
func module(t *testing.T, linked string, paths ...string) map[string]component {
	root := t.TempDir()
	for _, path := range paths {
		write(t, filepath.Join(root, path), []byte("text of "+path))
	}
	return map[string]component{"example.com/m v1.0.0": {root, []string{filepath.Join(root, linked)}}}
}

func TestNoticesCoverWhatIsLinked(t *testing.T) {
	text, err := notices(module(t, "a/b", "LICENSE.md", "NOTICE", "README", "license.go", "a/COPYING", "a/b/LICENSE-MIT", "a/b/c/LICENSE", "unused/LICENSE"))
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"text of LICENSE.md", "text of NOTICE", "text of a/COPYING", "text of a/b/LICENSE-MIT"}
	if diff := cmp.Diff(want, regexp.MustCompile("text of .*").FindAllString(string(text), -1)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAModuleWithoutALicenceIsRefused(t *testing.T) {
	_, err := notices(module(t, "a", "NOTICE", "AUTHORS", "license.go", "LICENSE/x", "a/LICENSE"))
	if err == nil || !strings.Contains(err.Error(), "example.com/m v1.0.0") || !strings.Contains(err.Error(), "no LICENSE") {
		t.Errorf("got %v", err)
	}
}

func TestAllThatIsLinkedHasALicence(t *testing.T) {
	t.Chdir("..")
	text, err := thirdPartyNotices()
	if err != nil {
		t.Fatal(err)
	}
	for heading, want := range map[string]bool{"Go go1.": true, "gvisor.dev/gvisor v": true, "pgregory.net/rapid": false, "github.com/redoubt-sandbox": false} {
		if got := bytes.Contains(text, []byte("\n======== "+heading)); got != want {
			t.Errorf("a notice for %s: %v, want %v", heading, got, want)
		}
	}
}

// tool runs a program that has the last word on a format.
func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "" {
		t.Skip(name, "is not installed")
	}
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "TZ=UTC")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return regexp.MustCompile(" +").ReplaceAllString(string(out), " ")
}

func TestDebianOrdersVersionsAsGoDoes(t *testing.T) {
	rising := []string{
		"0.0.0-20260101000000-ffffffffffff", "0.0.0-20260102000000-000000000000", "0.1.0-rc.1", "0.1.0-rc.1.0.20260103000000-abcdefabcdef",
		"0.1.0-rc.2", "0.1.0", "0.1.0+dirty", "0.1.1-0.20260104000000-abcdefabcdef", "0.1.1", "0.10.0",
	}
	for i, version := range rising[1:] {
		tool(t, "dpkg", "--compare-versions", debianVersion(rising[i]), "lt", debianVersion(version))
	}
}

var (
	sample      = release{version: "1.2.3-rc.1", commit: "abc", time: time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)}
	sampleFiles = []file{
		{path: dataFolder + "podman.conf", data: []byte("/usr/local/bin/redoubt")},
		{path: "bin/redoubt", data: []byte("odd"), executable: true},
	}
)

func TestTarReadsTheTarball(t *testing.T) {
	tarball, err := makeTarball(sample, sampleFiles)
	if err != nil {
		t.Fatal(err)
	}
	want := `-rwxr-xr-x root/root 3 2026-01-02 03:04 redoubt_1.2.3-rc.1_linux_amd64/bin/redoubt
-rw-r--r-- root/root 22 2026-01-02 03:04 redoubt_1.2.3-rc.1_linux_amd64/share/redoubt/podman.conf
`
	if got := tool(t, "tar", "-tvf", write(t, filepath.Join(t.TempDir(), tarball.path), tarball.data)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestDpkgReadsTheDeb(t *testing.T) {
	deb, err := makeDeb(sample, sampleFiles, noMaintainer)
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	path := write(t, filepath.Join(folder, deb.path), deb.data)
	if got := tool(t, "dpkg-deb", "--field", path, "Version"); got != "1.2.3~rc.1\n" {
		t.Errorf("its version is %q", got)
	}
	tool(t, "dpkg-deb", "--raw-extract", path, filepath.Join(folder, "root"))
	t.Chdir(filepath.Join(folder, "root"))
	tool(t, "md5sum", "--check", "DEBIAN/md5sums")
	tool(t, "sh", "-ec", "for script in postinst prerm postrm; do test -x DEBIAN/$script; sh -n DEBIAN/$script; done")
	if got := tool(t, "cat", "usr/share/redoubt/podman.conf"); got != "/usr/bin/redoubt" {
		t.Errorf("an engine is sent to %q", got)
	}
}

func TestTheOrderOfFilesDoesNotShow(t *testing.T) {
	reversed := slices.Clone(sampleFiles)
	slices.Reverse(reversed)
	first, _ := makeDeb(sample, sampleFiles, noMaintainer)
	if second, err := makeDeb(sample, reversed, noMaintainer); err != nil || !bytes.Equal(first.data, second.data) {
		t.Errorf("the packages differ (%v)", err)
	}
}

func TestTwoFilesCannotShareAPath(t *testing.T) {
	if _, err := makeTarball(sample, slices.Repeat(sampleFiles, 2)); err == nil || !strings.Contains(err.Error(), "bin/redoubt") {
		t.Errorf("got %v", err)
	}
}
