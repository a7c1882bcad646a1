package broker

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

const (
	// maxQuery is room for a question and any options.
	maxQuery = 4096
	// maxQuestions bounds those over UDP that await an answer. Further ones are dropped.
	maxQuestions = 1024
	// standInLife is an answer's TTL in seconds. A stand-in stays valid for ever.
	standInLife = 60
)

// answer returns the response to a guest's DNS message, or nil if that gets none.
// An allowed name has its stand-in, and no other record. Any other does not exist.
func (g *guard) answer(query []byte) []byte {
	var p dnsmessage.Parser
	asked, err := p.Start(query)
	if err != nil || asked.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID: asked.ID, Response: true, OpCode: asked.OpCode, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true,
	}}
	q, err := p.Question()
	if _, second := p.Question(); err != nil || second != dnsmessage.ErrSectionDone {
		response.RCode = dnsmessage.RCodeFormatError
	} else if response.Questions = []dnsmessage.Question{q}; asked.OpCode != 0 || q.Class != dnsmessage.ClassINET {
		response.RCode = dnsmessage.RCodeNotImplemented
	} else {
		response.Answers, response.RCode = g.records(q)
	}
	packet, _ := response.Pack() // If the question cannot be repeated, there is no response.
	return packet
}

func (g *guard) records(q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	event := audit.Event{Kind: audit.Lookup, Op: strings.TrimPrefix(q.Type.String(), "Type")}
	name, err := policy.ParseHostName(q.Name.String())
	if event.Host = audit.TextOf(string(name)); err != nil {
		event.Host = audit.TextOf(strings.TrimSuffix(q.Name.String(), "."))
	}
	if q.Type == dnsmessage.TypePTR && name.Beneath("arpa") {
		return nil, dnsmessage.RCodeNameError // Programs ask unbidden, and no rule would help.
	} else if err != nil || !g.Rules.MayLookUp(name) {
		event.Denied = audit.NotAllowed
	}
	if !g.reporter.Report(event) {
		return nil, dnsmessage.RCodeServerFailure
	} else if event.Denied != "" {
		return nil, dnsmessage.RCodeNameError
	} else if q.Type != dnsmessage.TypeA {
		return nil, dnsmessage.RCodeSuccess
	}
	switch found, err := g.names.find(name); err {
	case nil:
		header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: standInLife}
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: found.standIn.As4()}}}, dnsmessage.RCodeSuccess
	case errNoSuchName:
		return nil, dnsmessage.RCodeNameError
	}
	return nil, dnsmessage.RCodeServerFailure
}

// answerDatagram does not wait for a lookup.
func (g *guard) answerDatagram(flow *Flow, m Message) {
	if g.questions.Add(1) > maxQuestions {
		g.questions.Add(-1)
		return
	}
	query := bytes.Clone(m.Payload[:min(len(m.Payload), maxQuery)])
	go func() {
		defer g.questions.Add(-1)
		if response := g.answer(query); response != nil {
			flow.Offer(Message{Kind: Data, Remote: m.Remote, Local: m.Local, Payload: response})
		}
	}()
}

// answerStream plays a DNS server's side of a TCP connection.
func (g *guard) answerStream(flow *Flow) {
	guest := &flowConn{flow: flow}
	defer guest.release()
	for err := flow.Send(Message{Kind: Done}); err == nil; {
		var query []byte
		if query, err = readFramed(guest, maxQuery); err == io.EOF && guest.ended {
			_ = flow.Send(Message{Kind: End}) // The Sentry may have gone.
			guest.finish()
		} else if err != nil {
			return
		} else if response := g.answer(query); response != nil {
			err = writeFramed(guest, response)
		}
	}
}
