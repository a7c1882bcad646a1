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

	"github.com/redoubt-sandbox/redoubt/internal/testnet"
)

// hostsAddress is routed to the machine's loopback, but no interface has it, so it passes for a public one.
const hostsAddress = "203.0.113.1"

// serveHosts stands in for the hosts that the examples name. No other name exists.
func serveHosts() error {
	hosts := map[string]http.Handler{
		"api.example.com": http.HandlerFunc(serveAPI),
		"pypi.org":        http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "<!DOCTYPE html>") }),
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
