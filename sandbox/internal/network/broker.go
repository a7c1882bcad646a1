package network

import (
	"encoding/gob"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// BrokerName is what the host's ps shows, and how a broker knows to call BrokerMain.
const BrokerName = "redoubt-broker"

// A broker reads its brokerConfig on descriptor 0, writes a crash report to 2, and
// serves the Sentry on the first of these. It writes a newline to 2 once it is confined.
const brokerControlFD, brokerAuditFD = 3, 4

type brokerConfig struct {
	Policy   broker.Policy
	LowPorts bool

	// Reports says that it has brokerAuditFD.
	Reports, ReportsAll bool
}

// An Audit is a socket for a broker's audit.Reporter.
type Audit struct {
	Socket int
	All    bool
}

func (a *Audit) close() {
	if a != nil {
		unix.Close(a.Socket)
	}
}

// BrokerMain is the whole life of a broker.
func BrokerMain() error {
	var config brokerConfig
	if err := gob.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	var reporter *audit.Reporter
	if config.Reports {
		reporter = audit.NewReporter(brokerAuditFD, config.ReportsAll)
	}
	return broker.Serve(brokerControlFD, config.Policy, reporter, config.LowPorts, func() { fmt.Fprintln(os.Stderr) })
}

type brokerProcess struct {
	*child.Process
	report *os.File
	ending atomic.Bool
}

// brokerAttributes are those of the Sentry, but for the network namespace. To
// listen on low ports as root could, the broker must also stay in the user
// namespace that owns that one.
func brokerAttributes(policy broker.Policy) (attr syscall.SysProcAttr, lowPorts bool, err error) {
	attr, err = child.Unprivileged()
	attr.Cloneflags &^= unix.CLONE_NEWNET
	if err != nil || !policy.ListensLow() || !confine.HasCapabilities(unix.CAP_SYS_ADMIN, unix.CAP_NET_BIND_SERVICE) {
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

// startBroker returns once the broker is confined, unless it can wait until it is needed.
// It takes over the Request's Audit.
func (a *Attachment) startBroker(r Request, policy broker.Policy) (*netstack.Broker, error) {
	control, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		r.Audit.close()
		return nil, fmt.Errorf("make a socket for the broker: %w", err)
	}
	b := &netstack.Broker{FD: platform.HostFD(control[0])}
	b.Loopback, b.Listens = policy.Asks()
	if r.Resident && r.Namespace == nil && policy.Fence != nil && policy.Fence.Rules.IsEmpty() {
		a.standby = new(standby)
		go a.standby.await(r, policy, control[1])
		return b, nil
	}
	defer r.Audit.close()
	defer unix.Close(control[1])
	if a.broker, err = launchBroker(r, policy, control[1]); err != nil {
		unix.Close(control[0])
		return nil, err
	}
	return b, nil
}

// launchBroker returns the process even with an error, if there is one to end.
func launchBroker(r Request, policy broker.Policy, control int) (*brokerProcess, error) {
	p, err := forkBroker(r, policy, control)
	if err == nil {
		err = p.awaitConfinement()
	}
	if err != nil {
		return p, fmt.Errorf("start the broker: %w", err)
	}
	r.Log.Debug("started the broker")
	go p.watch(r.Log)
	if r.Adopt != nil {
		err = r.Adopt(p.PID)
	}
	return p, err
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
	config, files := brokerConfig{Policy: policy, LowPorts: lowPorts}, []int{pair[1], pair[1], pair[1], brokerControlFD: control}
	if r.Audit != nil {
		config.Reports, config.ReportsAll, files = true, r.Audit.All, append(files, r.Audit.Socket)
	}
	p := &brokerProcess{report: os.NewFile(uintptr(pair[0]), "broker's report")}
	p.Process, err = child.Start(child.Spec{
		Name: BrokerName, Files: files, Attr: attr,
		Around: func(fork func() error) error { return inside(r.Namespace, fork) }, EndsByItself: r.late,
	})
	if unix.Close(pair[1]); err != nil {
		p.report.Close()
		return nil, err
	}
	// This fails only if the broker has ended, which awaitConfinement reports.
	_ = gob.NewEncoder(p.report).Encode(config)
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

// watch reports a broker that dies. One whose Sentry has gone exits by itself, with 0.
func (p *brokerProcess) watch(log *logrus.Logger) {
	if p.Wait() != 0 && !p.ending.Load() {
		log.Warn("the broker has died, so the sandbox has lost the network that it carried")
	}
}

// end does not wait for the broker to go.
func (p *brokerProcess) end(log *logrus.Logger) {
	report := make([]byte, maxReport)
	if n, _, _ := unix.Recvfrom(int(p.report.Fd()), report, unix.MSG_DONTWAIT); n > 0 {
		log.Warnf("the broker failed: %q", report[:n])
	}
	p.ending.Store(true)
	p.Kill()
	p.report.Close()
}
