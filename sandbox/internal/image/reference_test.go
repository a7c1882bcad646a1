package image

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// These are only parsed. No test may open one.
func TestReferencesHaveOneFullName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"debian":                            "docker.io/library/debian:latest",
		"docker://debian:12":                "docker.io/library/debian:12",
		"index.docker.io/library/debian:12": "docker.io/library/debian:12",
		"team/app":                          "docker.io/team/app:latest",
		"debian:12" + digest:                "docker.io/library/debian" + digest,
		"registry.test:5000/a/b:V1.0":       "registry.test:5000/a/b:V1.0",
		"localhost/app":                     "localhost/app:latest",
		"[::1]:5000/app":                    "[::1]:5000/app:latest",
		"oci:layout":                        "/absent/layout",
		"docker-archive:../a.tar:debian:12": "/a.tar:debian:12",
		"./a/:v1":                           "/absent/a:v1",
		".":                                 "/absent",
	} {
		ref, err := parseReference(text, "/absent")
		if err != nil || ref.name != want {
			t.Errorf("%s: %q (%v), want %q", text, ref.name, err, want)
		} else if again, err := parseReference(want, "/"); err != nil || again.name != want {
			t.Errorf("%s means %q (%v)", want, again.name, err)
		}
	}
	for _, text := range []string{"", "Debian", "debian:", "a b", "https://registry.test/app", "registry.test/../app", "a//b", "debian@sha256:ab", "oci:", "oci::v1", "registry.test:/app"} {
		if ref, err := parseReference(text, "/absent"); err == nil {
			t.Errorf("%q was taken for %s", text, ref.name)
		}
	}
}

// FuzzNames has go-containerregistry for its oracle.
func FuzzNames(f *testing.F) {
	for _, text := range []string{"debian", "team/app:1", "index.docker.io/a_b/c-d.e", "localhost:5000/app", "a.test/b:c@sha256:" + strings.Repeat("0", 64), "[::1]:1/app", "aa:5000"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ours, err := parseRemote(text)
		if err != nil {
			return
		}
		theirs, err := name.ParseReference(text)
		if err != nil || strings.TrimPrefix(theirs.Name(), "index.") != strings.TrimPrefix(ours.String(), "index.") {
			t.Errorf("%q is %v, and to the library %v (%v)", text, ours, theirs, err)
		}
	})
}

func TestDockersOwnRegistryHasThreeNames(t *testing.T) {
	if n, err := parseRemote("debian"); err != nil || n.server() != "registry-1.docker.io" || n.login() != authn.DefaultAuthKey {
		t.Errorf("it is asked at %s, with the login of %s (%v)", n.server(), n.login(), err)
	}
}

func TestTheBinaryLeavesOutWhatIsSlowToStart(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "github.com/redoubt-sandbox/redoubt/cmd/redoubt").Output()
	must(t, err)
	for _, costly := range []string{"/go-containerregistry/pkg/name\n", "/opencontainers/go-digest\n"} {
		if strings.Contains(string(packages), costly) {
			t.Errorf("the binary imports %s", costly)
		}
	}
}
