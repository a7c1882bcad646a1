package broker

import (
	"bufio"
	"errors"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
)

// dialFenced decides a connection, and starts it.
func (s *server) dialFenced(to netip.AddrPort) (far int, err error) {
	g := s.guard
	if !to.IsValid() {
		return noFlow, unix.EINVAL
	} else if to.Port() == DNSPort {
		return s.startFlow(g.answerStream)
	}
	v := g.decide(TCP, to)
	if v.denied == "" && (v.name != "" || g.getsSecrets(v)) {
		return s.startFlow(func(flow *Flow) { (&passage{guard: g, verdict: v, guest: &flowConn{flow: flow}}).run() })
	} else if err := g.report(v); err != nil {
		return noFlow, err
	}
	return s.dial(to)
}

// A passage is a connection that is inspected: one to a name, or to the host of a secret.
type passage struct {
	guard *guard
	verdict
	guest *flowConn
	host  descriptor

	// toHost takes what is passed on of the guest's bytes.
	toHost watchedWriter
	// pumped is closed when the host's bytes are no longer passed on as they are.
	pumped chan struct{}
}

// maxPassages is lower than maxFlows, as a passage may hold a few times 64 KiB.
const maxPassages = 2048

// fallbackTime is how long an address is tried if the name has another.
const fallbackTime = 2 * time.Second

// dial connects to the first allowed address that answers, and makes that the verdict's.
func (p *passage) dial() error {
	allowed := []netip.AddrPort{p.to}
	if p.name != "" {
		found, err := p.guard.names.find(p.name)
		if err != nil {
			return unix.EHOSTUNREACH
		}
		allowed = nil
		for _, address := range found.addresses {
			if p.to = netip.AddrPortFrom(address, p.to.Port()); p.guard.Rules.AllowsAnswer(p.name, p.to, p.guard.Own) {
				allowed = append(allowed, p.to)
			}
		}
	}
	if len(allowed) == 0 {
		p.denied = audit.PrivateAddress
		return p.guard.report(p.verdict)
	}
	var failure error
	for i, to := range allowed {
		var deadline time.Time
		if i < len(allowed)-1 {
			deadline = time.Now().Add(fallbackTime)
		}
		p.to = to
		if err := p.guard.report(p.verdict); err != nil {
			return err
		}
		host, err := connect(TCP, to, deadline)
		if p.host = host; err == nil {
			return nil
		} else if failure == nil {
			failure = err // The later ones are often for want of IPv6.
		}
	}
	return failure
}

func (p *passage) fail(err error) {
	_ = p.guest.flow.Send(Message{Kind: Failed, Errno: Errno(err)}) // The Sentry may have gone.
}

func (p *passage) run() {
	defer p.guest.release()
	defer p.guard.passages.Add(-1)
	if p.guard.passages.Add(1) > maxPassages {
		p.fail(unix.ENOBUFS)
		return
	} else if err := p.dial(); err != nil {
		p.fail(err)
		return
	}
	defer p.host.close()
	err := p.guest.flow.Send(Message{Kind: Done})
	if err == nil {
		// In some protocols the server speaks first.
		p.pumped, p.toHost.to = make(chan struct{}), p.host.file
		go p.pump()
		err = p.carry()
	}
	wrong, isWrong := errors.AsType[inspect.WrongHost](err)
	switch {
	case isWrong:
		p.guard.reporter.Report(audit.Event{
			Kind: audit.Connection, Op: TCP.String(), Host: audit.TextOf(string(wrong[:min(len(wrong), maxReportedName)])), Address: p.to.String(), Denied: audit.ServerName,
		})
	case errors.Is(err, inspect.ErrMalformed):
		p.denied = audit.Unchecked
		_ = p.guard.report(p.verdict) // The guest gets a reset.
	case err == nil || p.toHost.broken || p.guest.ended:
		if p.end() {
			return
		}
	}
	reset(p.host)
}

// maxReportedName is more than any real name has.
const maxReportedName = 300

func (p *passage) pump() {
	defer close(p.pumped)
	if err := pumpFromHost(p.host, p.guest.flow); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		p.fail(err)
	}
}

// end tells the host that the guest sends no more, and lets the other direction run
// its course. It reports whether the guest ended in order.
func (p *passage) end() bool {
	if p.toHost.broken || p.host.use(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) != nil {
		// What the host sent before it broke the connection is still on its way.
		_ = p.guest.flow.Send(Message{Kind: Refused})
	}
	if _, err := io.Copy(io.Discard, p.guest); err != nil {
		return false
	}
	p.guest.finish()
	return true
}

// site is the host that the guest's messages must name.
func (p *passage) site() inspect.Site {
	for _, s := range p.guard.Rules.Secrets {
		if s.GoesTo(p.name, p.to) {
			return inspect.Site{Name: s.Host.Name, Address: p.to.Addr()} // which may be localhost
		}
	}
	return inspect.Site{Name: p.name, Address: p.to.Addr()}
}

// carry passes on what the guest sends, if that is for this host.
func (p *passage) carry() error {
	site, buffered := p.site(), bufio.NewReader(p.guest)
	opening, err := inspect.ReadOpening(&p.toHost, buffered)
	if err != nil {
		return err
	}
	host, guest := opening.Resume(&p.toHost, buffered)
	switch opening.Protocol {
	case inspect.HTTP:
		return site.PassRequests(host, guest, p.guard.Secrets, func(s inspect.Secret) { p.admit(s, false) })
	case inspect.TLS:
		// Clients send no server name to an address.
		if p.name != "" {
			if err := site.CheckName(opening.ServerName); err != nil {
				return err
			}
		}
		if p.guard.getsSecrets(p.verdict) {
			return p.intercept(site, guest)
		}
	}
	_, err = io.Copy(host, guest)
	return err
}
