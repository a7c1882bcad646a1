package boot

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A session is the Sentry's end of a channel. Requests come from the host's side,
// which is trusted, but they may carry what a bundle says.
type session struct {
	*sentry
	channel *channel

	// started is the first process of the container, or the process of Exec, whose
	// lifeline the channel is.
	started *process

	// file is the one that the channel has opened, or nil.
	file *openFile

	closed chan struct{} // when the channel has
}

// tell sends what answers no request. It is lost if the other end has gone.
func (s *session) tell(op operation, text string) {
	_ = s.channel.send(message{header: header{Op: op}, body: []byte(text)})
}

// serve returns when the channel has closed.
func (s *session) serve() {
	s.closed = make(chan struct{})
	defer close(s.closed)
	for {
		request, err := s.channel.receive(maxFDs)
		if err != nil {
			if err != ErrGone {
				s.log.Warnf("dropping a channel: %v", err)
			}
			break
		}
		switch request.Op {
		case opWait, opPause, opForward, opProfile:
			go s.answer(&request)
		default:
			s.answer(&request)
		}
	}
	s.channel.close()
	s.closeFile()
	if s.started != nil && s != s.control {
		s.started.abandon()
	}
}

func (s *session) answer(request *message) {
	if op := request.Op; op == opStart || op == opSignal || op == opResume {
		s.unanswered.Add(1)
		defer s.unanswered.Add(-1)
	}
	reply := message{header: header{Op: opDone}}
	if err := s.handle(request, &reply); err != nil {
		reply = report(opFailed, err)
	}
	request.closeFDs()
	if request.Op == opWait && s == s.control {
		s.awaitAnswers()
	}
	reply.Sequence = request.Sequence
	if err := s.channel.send(reply); err != nil && err != ErrGone {
		reply = report(opFailed, err)
		reply.Sequence = request.Sequence
		_ = s.channel.send(reply) // There is no other way to say it.
	}
}

// awaitAnswers comes before the news that the sandbox has ended. The monitor then kills the
// Sentry, and whoever brought the end about would be told that their request had failed.
func (s *sentry) awaitAnswers() {
	// A request can be stuck behind a program that another container is loading.
	const patience, pause = 2 * time.Second, 100 * time.Microsecond
	for start := time.Now(); s.unanswered.Load() > 0 && time.Since(start) < patience; {
		time.Sleep(pause)
	}
}

// handle takes those descriptors out of the request that it keeps.
func (s *session) handle(request, reply *message) error {
	if request.short {
		return errors.New("the Sentry has too many of the host's files open; end some commands, or raise `ulimit -n`")
	}
	switch request.Op {
	case opAttach, opConnect, opCreate, opForward, opTrace:
		if len(request.fds) == 0 {
			return errMalformed
		}
	}
	switch request.Op {
	case opAttach:
		go (&session{sentry: s.sentry, channel: openChannel(request.takeFD())}).serve()
		return nil
	case opConnect:
		if string(request.body) == connectLater {
			offerUplink(s.network, request.takeFD())
			return nil
		}
		return attachUplink(s.network, request.takeFD())
	case opCreate:
		return s.create(request)
	case opExec:
		return s.exec(request, reply)
	case opUpdate:
		return s.update(request)
	case opTrace:
		return s.trace(request)
	case opProfile:
		return s.profile(request, reply)
	case opOpen, opRead, opWrite, opClose:
		return s.handleFile(request, reply)
	case opResize:
		if s.started == nil || s.started.console == nil {
			return errors.New("the process has no terminal")
		}
		s.started.console.master.Resize(request.Size)
		return nil
	}
	c, err := s.find(string(request.body))
	if err != nil {
		return err
	}
	return c.handle(request, reply)
}

// handle carries out a request whose body names the container.
func (c *container) handle(request, reply *message) (err error) {
	switch request.Op {
	case opStart:
		return c.start()
	case opSignal:
		return c.signal(request.Target, request.PID, unix.Signal(request.Signal))
	case opWait:
		exit, err := c.wait(request.PID)
		reply.Status, reply.Signal, reply.OOMKilled, reply.Wrote = exit.Status, uint8(exit.Signal), exit.OOMKilled, exit.Wrote
		return err
	case opStatus:
		if reply.Phase = c.phase(); c.doomed.Load() {
			reply.Phase = PhaseStopped
		}
	case opPause:
		return c.pause()
	case opResume:
		return c.resume()
	case opProcesses:
		reply.body, err = json.Marshal(c.processes())
	case opUsage:
		reply.body, err = json.Marshal(c.usage())
	case opForward:
		return c.forward(request.Port, request.takeFD())
	default:
		return fmt.Errorf("the Sentry knows no request %d; it is of another version of Redoubt", request.Op)
	}
	return err
}

func decode[T any](request *message) (body T, err error) {
	if err := gob.NewDecoder(bytes.NewReader(request.body)).Decode(&body); err != nil {
		return body, fmt.Errorf("%w: %v", errMalformed, err)
	}
	return body, nil
}

var errSecondGuest = errors.New("a channel starts only one container or process")

func (s *session) create(request *message) error {
	body, err := decode[createBody](request)
	if err != nil {
		return err
	} else if s.started != nil {
		return errSecondGuest
	}
	c, err := s.newContainer(&body.Container, request)
	if err == nil {
		s.started = c.init
	}
	return err
}

func (s *session) exec(request, reply *message) error {
	body, err := decode[execBody](request)
	if err != nil {
		return err
	} else if s.started != nil {
		return errSecondGuest
	}
	c, err := s.find(body.ID)
	if err != nil {
		return err
	}
	if s.started, err = c.exec(s, &body.Process, request); err == nil {
		reply.PID = s.started.pid
	}
	return err
}

func (s *session) update(request *message) error {
	body, err := decode[updateBody](request)
	if err != nil {
		return err
	}
	c, err := s.find(body.ID)
	if err != nil {
		return err
	}
	return c.limit(body.Resources)
}
