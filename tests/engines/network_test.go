package engines

import (
	"fmt"
	"strings"
	"testing"
)

// server is the command of a container that answers "served" on port 80.
var server = []string{image, "httpd", "-f", "-h", "/www"}

func (e engine) startServer(flags ...string) string {
	e.t.Helper()
	name := e.start(append(flags, server...)...)
	await(e.t, "served", func() string { return e.try("exec", name, "wget", "-qO-", "http://127.0.0.1").stdout })
	return name
}

func (e engine) address(name string) string {
	e.t.Helper()
	return e.inspect(name, "range .NetworkSettings.Networks}}{{.IPAddress}}{{end")
}

func TestPublishedPort(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.startServer("-p", "192.0.2.1::80")
		equal(t, "the page", fetch(e.must("port", name, "80")), "served\n")
	})
}

func TestContainerHasItsAddress(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.startServer()
		address := e.address(name)
		contains(t, "ip address", e.in(name, "ip address show eth0"), "inet "+address+"/")
		contains(t, "ip route", e.in(name, "ip route"), "default via")
		equal(t, "the page at its address", fetch(address), "served\n")
		equal(t, "the host's page", e.in(name, "wget -qO- "+hostServer(t)), "from the host")
		contains(t, "ping", e.script("ping -c 1 "+address, "--cap-add=NET_RAW").output(t), "1 packets received")

		e.must("restart", "--time=0", name)
		await(t, "served", func() string { return fetch(e.address(name)) })
	})
}

func TestNoNetworkAndTheHostsNetwork(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		get := "wget -qO- " + hostServer(t)
		contains(t, "with none", e.script(get, "--network=none").stderr, "Network is unreachable")
		equal(t, "with the host's", e.script(get, "--network=host").output(t), "from the host")

		address := fmt.Sprint("192.0.2.1:", 8000+names.Add(1))
		e.start("--network=host", image, "httpd", "-f", "-h", "/www", "-p", address)
		await(t, "served", func() string { return fetch(address) })
	})
}

func TestContainersResolveEachOther(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		network := "--network=" + e.network()
		name := e.startServer(network)
		equal(t, "the page, by name", e.script("wget -qO- http://"+name, network).output(t), "served")
	})
}

// fencedPolicy is that of Docker's runtime "fenced".
const fencedPolicy = `allow-host = ["one", "172.30.77.9:80"]
publish = 80`

func TestAPolicyHoldsUnderDocker(t *testing.T) {
	if short(t); underRunc() {
		t.Skip("runc has no policies")
	}
	t.Parallel()
	e := use(t, "docker")
	network := "--network=" + e.network("--subnet=172.30.77.0/24")
	e.startServer(network, "--ip=172.30.77.9", "--network-alias=one")
	e.startServer(network, "--ip=172.30.77.10", "--network-alias=two")
	name := e.startServer(network, "--runtime=fenced", "-p", "192.0.2.1::80")
	equal(t, "an allowed name", e.in(name, "wget -qO- http://one"), "served")
	contains(t, "another name", e.in(name, "! wget -qO- http://two 2>&1"), "bad address")
	contains(t, "another address", e.in(name, "! wget -qO- http://172.30.77.10 2>&1"), "Permission denied")
	equal(t, "its own page", fetch(e.must("port", name, "80")), "served\n")
}

func TestJoiningAContainersNetworkDoesItNoHarm(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.startServer()
		if got := e.script("wget -qO- http://127.0.0.1", "--network=container:"+name); got.status == 0 {
			equal(t, "the page on the shared loopback", got.stdout, "served")
		} else if !strings.Contains(got.stderr, "network namespace") {
			t.Errorf("it neither worked nor was refused clearly: %+v", got)
		}
		equal(t, "the page afterwards", fetch(e.address(name)), "served\n")
		equal(t, "the host's page afterwards", e.in(name, "wget -qO- "+hostServer(t)), "from the host")
	})
}

func TestIPv6(t *testing.T) {
	long(t)
	t.Parallel()
	e := use(t, "docker")
	network := "--network=" + e.network("--ipv6", "--subnet=fd00:77::/64")
	name := e.startServer(network, "--ip6=fd00:77::9")
	await(t, "served", func() string { return fetch("[fd00:77::9]") })
	equal(t, "from another container", e.script("wget -qO- http://[fd00:77::9]", network).output(t), "served")
	contains(t, "ip address", e.in(name, "ip address"), "inet6 fd00:77::9/64")
}
