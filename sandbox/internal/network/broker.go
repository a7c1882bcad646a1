package network

import (
	"encoding/gob"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// BrokerName is what the host's ps shows, and how a broker knows to call BrokerMain.
const BrokerName = "redoubt-broker"

// A broker reads its brokerConfig on descriptor 0, writes a crash report to 2, and
// serves the Sentry on this one. It writes a newline to 2 once it is confined.
const brokerControlFD = 3

type brokerConfig struct {
	Policy   broker.Policy
	LowPorts bool
}

// BrokerMain is the whole life of a broker.
func BrokerMain() error {
	var config brokerConfig
	if err := gob.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	return broker.Serve(brokerControlFD, config.Policy, config.LowPorts, func() { fmt.Fprintln(os.Stderr) })
}

type brokerProcess struct {
	*child.Process
	report *os.File
}

// brokerAttributes are those of the Sentry, but for the network namespace. To
// listen on low ports as root could, the broker must also stay in the user
// namespace that owns that one.
func brokerAttributes(policy broker.Policy) (attr syscall.SysProcAttr, lowPorts bool, err error) {
	attr, err = child.Unprivileged()
	attr.Cloneflags &^= unix.CLONE_NEWNET
	if err != nil || !policy.Listen || !hasCapabilities(unix.CAP_SYS_ADMIN, unix.CAP_NET_BIND_SERVICE) {
		return attr, false, err
	}
	attr.Cloneflags &^= unix.CLONE_NEWUSER
	attr.UidMappings, attr.GidMappings = nil, nil
	attr.AmbientCaps = append(attr.AmbientCaps, unix.CAP_NET_BIND_SERVICE)
	if attr.Credential != nil {
		attr.Credential.NoSetGroups = !attr.GidMappingsEnableSetgroups
	}
	return attr, true, nil
}

func hasCapabilities(capabilities ...int) bool {
	var sets [2]unix.CapUserData
	var wanted uint32
	for _, c := range capabilities {
		wanted |= 1 << c
	}
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil && sets[0].Effective&wanted == wanted
}

// startBroker returns once the broker is confined.
func (a *Attachment) startBroker(r Request, policy broker.Policy) (*netstack.Broker, error) {
	control, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket for the broker: %w", err)
	}
	defer unix.Close(control[1])
	if a.broker, err = forkBroker(r, policy, control[1]); err == nil {
		err = a.broker.awaitConfinement()
	}
	if err != nil {
		unix.Close(control[0])
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	a.log.Debug("started the broker")
	return &netstack.Broker{FD: platform.HostFD(control[0]), Loopback: policy.Loopback, Listens: policy.Listen}, nil
}

func forkBroker(r Request, policy broker.Policy, control int) (*brokerProcess, error) {
	attr, lowPorts, err := brokerAttributes(policy)
	if err != nil {
		return nil, err
	}
	// One socket takes the configuration in and the report out.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	p := &brokerProcess{report: os.NewFile(uintptr(pair[0]), "broker's report")}
	if err = gob.NewEncoder(p.report).Encode(brokerConfig{policy, lowPorts}); err == nil {
		p.Process, err = child.Start(child.Spec{
			Name: BrokerName, Files: []int{pair[1], pair[1], pair[1], brokerControlFD: control}, Attr: attr,
			Around: func(fork func() error) error { return inside(r.Namespace, fork) }, EndsByItself: r.late,
		})
	}
	if err != nil {
		p.report.Close()
		return nil, err
	}
	return p, nil
}

const maxReport = 64 << 10

func (p *brokerProcess) awaitConfinement() error {
	report := make([]byte, 1024)
	n, _ := p.report.Read(report)
	if n == 0 {
		return fmt.Errorf("it ended with status %#x", p.Wait())
	} else if report[0] != '\n' {
		return fmt.Errorf("%s; %s", strings.TrimSpace(string(report[:n])), child.Remedy())
	}
	return nil
}

// end does not wait for the broker to go.
func (p *brokerProcess) end(log *logrus.Logger) {
	report := make([]byte, maxReport)
	if n, _, _ := unix.Recvfrom(int(p.report.Fd()), report, unix.MSG_DONTWAIT); n > 0 {
		log.Warnf("the broker failed: %q", report[:n])
	}
	p.Kill()
	p.report.Close()
}
