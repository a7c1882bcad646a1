package image

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"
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
	for _, text := range []string{"", "Debian", "debian:", "a b", "https://registry.test/app", "registry.test/../app", "a//b", "debian@sha256:ab", "oci:", "oci::v1"} {
		if ref, err := parseReference(text, "/absent"); err == nil {
			t.Errorf("%q was taken for %s", text, ref.name)
		}
	}
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	dialled := errors.New("dialled")
	careful := newCarefulTransport()
	careful.plain.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, dialled }
	for host, want := range map[string]error{
		"localhost": dialled, "a.localhost:5000": dialled, "127.0.0.2:5000": dialled, "[::1]:5000": dialled,
		"192.168.0.1:5000": errPlain, "registry.test": errPlain, "localhost.test": errPlain, "127.0.0.1.test": errPlain,
	} {
		request, err := http.NewRequest(http.MethodGet, "http://"+host+"/v2/", nil)
		must(t, err)
		if _, err := careful.RoundTrip(request); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", host, err, want)
		}
		if ref, err := parseRemote(host + "/app"); err != nil || want == dialled && ref.Context().Scheme() != "http" {
			t.Errorf("%s would not be tried without TLS (%v)", host, err)
		}
	}
}
