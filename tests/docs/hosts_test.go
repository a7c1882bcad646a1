package docs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/redoubt-sandbox/redoubt/internal/testnet"
	"github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

// hostsAddress is routed to the machine's loopback, but no interface has it, so it passes for a public one.
const hostsAddress = "203.0.113.1"

// serveHosts stands in for the hosts that the examples name. No other name exists.
func serveHosts() error {
	hosts := map[string]http.Handler{
		"api.example.com":      http.HandlerFunc(serveAPI),
		"registry-1.docker.io": http.HandlerFunc(serveImages),
		"pypi.org":             http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "<!DOCTYPE html>") }),
	}
	names, mux := new(testnet.NameServer), http.NewServeMux()
	for name, handler := range hosts {
		names.Set(name, hostsAddress)
		mux.Handle(name+"/", handler)
	}
	authority := testnet.NewAuthority()
	certificate := authority.Issue(slices.Collect(maps.Keys(hosts))...)
	questions, dnsErr := net.ListenPacket("udp", "127.0.0.1:53")
	listener, tlsErr := tls.Listen("tcp", hostsAddress+":443", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err := errors.Join(dnsErr, tlsErr, os.WriteFile("/etc/ssl/certs/ca-certificates.crt", authority.PEM, 0o644)); err != nil {
		return err
	}
	go names.ServeUDP(questions)
	go http.Serve(listener, mux) //nolint:errcheck // It serves until the machine ends.
	return nil
}

// serveAPI wants the key that testdata/profile exports.
func serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer sk-your-key" {
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	fmt.Fprintln(w, "ok")
}

// standInImage has as much of Debian and of Python as the examples use.
var standInImage = sync.OnceValues(func() (imagetest.Built, error) {
	busybox, err := os.ReadFile("/bin/busybox")
	return imagetest.Image{Layers: [][]byte{imagetest.Tar(
		imagetest.File("bin/cat", 0o755, string(busybox)),
		imagetest.File("bin/python3", 0o755, "#!/bin/cat\n"),
		imagetest.File("etc/os-release", 0o644, "ID=stand-in\n"),
	)}}.Build(), err
})

// serveImages is Docker Hub.
func serveImages(w http.ResponseWriter, r *http.Request) {
	image, err := standInImage()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, digest, _ := strings.Cut(r.URL.Path, "/blobs/")
	switch {
	case r.URL.Path == "/v2/":
	case r.URL.Path == "/v2/library/debian/manifests/12", r.URL.Path == "/v2/library/python/manifests/3.13":
		w.Header().Set("Content-Type", string(image.MediaType))
		_, _ = w.Write(image.Manifest)
	case digest == imagetest.Digest(image.Config).String():
		_, _ = w.Write(image.Config)
	case digest == imagetest.Digest(image.Layers[0]).String():
		_, _ = w.Write(image.Layers[0])
	default:
		http.NotFound(w, r)
	}
}
