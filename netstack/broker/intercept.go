package broker

import (
	"crypto/tls"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
)

// handshakeTime is how long the host of a secret has to prove itself.
const handshakeTime = 30 * time.Second

// badCertificate is the TLS record of that fatal alert.
const badCertificate = "\x15\x03\x03\x00\x02\x02\x2a"

// intercept ends the guest's TLS, whose hello is still to be read from stream, and speaks
// TLS to the host itself. Both sides get HTTP/1.1, which clients that prefer HTTP/2 accept.
func (p *passage) intercept(site inspect.Site, stream io.Reader) error {
	_ = p.host.file.SetReadDeadline(time.Now()) // This ends the pump.
	<-p.pumped
	http1 := []string{"http/1.1"}
	host := tls.Client(bareConn{p.host.file, p.host.file}, &tls.Config{ServerName: site.String(), RootCAs: p.guard.roots(), NextProtos: http1})
	_ = p.host.file.SetDeadline(time.Now().Add(handshakeTime))
	if err := host.Handshake(); err != nil {
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); !unverified {
			return err
		}
		return p.distrust()
	}
	_ = p.host.file.SetDeadline(time.Time{})

	identity, err := p.guard.identity()
	if err != nil {
		return err
	}
	guest := tls.Server(bareConn{stream, p.guest}, &tls.Config{Certificates: []tls.Certificate{identity}, NextProtos: http1, SessionTicketsDisabled: true})
	if guest.Handshake() != nil {
		return p.hangUp()
	}
	x := inspect.NewExchange(site, p.guard.Secrets, func(s inspect.Secret) bool { return p.admit(s, true) })
	go func() {
		if x.Responses(guest, host) != nil || guest.CloseWrite() != nil || p.hangUp() != nil {
			p.fail(unix.ECONNRESET)
		}
	}()
	p.toHost.to = host
	if err = x.Requests(&p.toHost, guest); err == nil {
		_ = host.CloseWrite() // The end of TCP says as much.
	}
	return err
}

// hangUp ends the way to the guest in order, so that it reads the last that was sent.
func (p *passage) hangUp() error { return p.guest.flow.Send(Message{Kind: End}) }

// distrust turns the guest away from a host whose certificate is not to be trusted.
func (p *passage) distrust() error {
	for _, s := range p.guard.Secrets {
		if p.guard.isFor(s.Variable, p.verdict) {
			p.reportSecret(s, audit.Unverified)
		}
	}
	if _, err := io.WriteString(p.guest, badCertificate); err != nil {
		return err
	}
	return p.hangUp()
}

// admit decides, and reports, whether a secret whose placeholder is in a request goes to the host.
func (p *passage) admit(s inspect.Secret, overTLS bool) bool {
	var denied audit.Reason
	if !p.guard.isFor(s.Variable, p.verdict) {
		denied = audit.NotAllowed
	} else if !overTLS {
		denied = audit.Cleartext
	}
	return p.reportSecret(s, denied) && denied == ""
}

func (p *passage) reportSecret(s inspect.Secret, denied audit.Reason) (heard bool) {
	return p.guard.reporter.Report(audit.Event{Kind: audit.Secret, Variable: s.Variable, Host: audit.TextOf(p.site().String()), Address: p.to.String(), Denied: denied})
}
