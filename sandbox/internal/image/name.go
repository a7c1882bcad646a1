package image

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// hub is the registry of a name that has no host.
const hub = "docker.io"

// A remoteName is an image in a registry. It has a tag or else a digest.
type remoteName struct {
	host, repository, tag string
	digest                v1.Hash
}

func (n remoteName) String() string {
	if n.tag == "" {
		return n.host + "/" + n.repository + "@" + n.digest.String()
	}
	return n.host + "/" + n.repository + ":" + n.tag
}

// parseRemote takes [HOST/]NAME[:TAG][@DIGEST], with Docker's defaults.
func parseRemote(text string) (n remoteName, err error) {
	const lower = "abcdefghijklmnopqrstuvwxyz0123456789"
	consists := func(s, characters string, most int) bool {
		return s != "" && len(s) <= most && s[0] != '.' && strings.Trim(s, characters) == ""
	}
	if strings.Contains(text, "://") {
		return n, errors.New("a reference is not a URL")
	}
	text, digest, pinned := strings.Cut(text, "@")
	if n.tag = "latest"; strings.LastIndexByte(text, ':') > strings.LastIndexByte(text, '/') {
		colon := strings.LastIndexByte(text, ':')
		if text, n.tag = text[:colon], text[colon+1:]; !consists(n.tag, lower+strings.ToUpper(lower)+"._-", 128) {
			return n, fmt.Errorf("%q cannot be a tag", n.tag)
		}
	}
	if pinned {
		if n.digest, err = v1.NewHash(digest); err != nil {
			return n, fmt.Errorf("%q is not a digest", digest)
		}
		n.tag = ""
	}
	if first, rest, ok := strings.Cut(text, "/"); ok && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		if u, err := url.Parse("//" + first); err != nil || u.Host != first || u.Hostname() == "" || strings.HasSuffix(first, ":") {
			return n, fmt.Errorf("%q is not a host", first)
		}
		n.host, text = first, rest
	}
	for part := range strings.SplitSeq(text, "/") {
		if !consists(part, lower+"._-", 255) {
			return n, fmt.Errorf("%q cannot name an image", text)
		}
	}
	if n.host = cmp.Or(n.host, hub); n.host == "index."+hub {
		n.host = hub
	}
	if n.repository = text; n.host == hub && !strings.Contains(text, "/") {
		n.repository = "library/" + text
	}
	return n, nil
}

// server is the host that is asked.
func (n remoteName) server() string {
	if n.host == hub {
		return "registry-1." + hub
	}
	return n.host
}

// login is the name under which Docker keeps the credentials.
func (n remoteName) login() string {
	if n.host == hub {
		return "https://index." + hub + "/v1/"
	}
	return n.host
}

// isLoopback takes a host, with or without a port.
func isLoopback(host string) bool {
	host = strings.ToLower((&url.URL{Host: host}).Hostname())
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
