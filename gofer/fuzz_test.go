package gofer_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

// A hostileSentry makes random requests. Random bytes would seldom parse, so it chooses
// among telling values, and now and then cuts or overwrites the result.
type hostileSentry struct {
	*trial
	random *rand.Rand

	held    []gofer.FD
	known   map[gofer.Ref]gofer.Identity // perhaps outdated
	granted map[[2]uint64]bool           // operations, with their actions, that have succeeded
}

func (s *hostileSentry) choose(n int) int { return s.random.IntN(n) }

func pick[T any](s *hostileSentry, among ...T) T { return among[s.choose(len(among))] }

var (
	hostileNames = append(strings.Fields(`file file d d e new new other inner deep conf one plain node_modules p .config .kube .kube setuid up abs in
		.env .env x.key id_rsa .ssh config gh token vault alias socket .netrc canary .. . up/canary ../outside/canary d/inner d/x.key .ssh/config`),
		"", "file\x00", strings.Repeat("n", 255), strings.Repeat("n", 20<<10))
	hostileFolders = append(strings.Fields(`d d d/e new other conf conf/one node_modules node_modules/p .config .kube .kube/e .env up in .ssh .config/gh
		in/config in/config up/canary .. ../outside d/.. / d//e`), "", "", "", "", "", "", "", "", "", "", "", "", "", "", "", "", strings.Repeat("d/", 3000)+"d")
)

func (s *hostileSentry) name() string { return pick(s, hostileNames...) }

func (s *hostileSentry) path(export uint32) (path string, id gofer.Identity) {
	if path = pick(s, hostileFolders...); s.choose(3) == 0 {
		path = ledger.Join(path, s.name())
	}
	ref := gofer.Ref{Export: int(export), Path: path}
	switch s.choose(3) {
	case 0:
		return path, gofer.Identity{}
	case 1:
		node, _ := s.client.Stat(ref)
		s.known[ref] = node.Identity
	}
	return path, s.known[ref]
}

func (s *hostileSentry) mode() uint32 {
	return pick[uint32](s, unix.S_IFREG, unix.S_IFREG, unix.S_IFDIR, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, 0) |
		pick[uint32](s, 0o755, 0o755, 0o644, 0o6777, 0o1777, 0)
}

func (s *hostileSentry) target() string {
	return pick(s, "../outside", "../outside/canary", s.top+"/outside", s.top+"/outside/canary", ".env", ".ssh", "/", "")
}

func (s *hostileSentry) record() ledger.Record {
	node := func() ledger.ID {
		return pick(s, ledger.Root, ledger.Root, ledger.ID(s.choose(6)), ledger.ID(s.choose(40)))
	}
	r := ledger.Record{Op: ledger.Op(pick(s, 2, 3, 4, 5, s.choose(10))), Node: ledger.ID(s.choose(20)), OnHost: s.choose(2) == 0}
	r.At, r.To = ledger.Place{Dir: node(), Name: s.name()}, ledger.Place{Dir: node(), Name: s.name()}
	r.Attr.Mode, r.Base.Mode = ledger.Mode(s.mode()), ledger.Mode(s.mode())
	if facts, ok := s.byName[r.At.Name]; ok && s.choose(4) != 0 {
		r.Attr.Mode, r.Attr.Ino = facts.mode, facts.ino
	}
	if r.Attr.Mode.IsSymlink() {
		r.Target = s.target()
	}
	return r
}

func (s *hostileSentry) request() (r gofer.Request) {
	r.Op = pick(s, gofer.OpWorkspace, gofer.Op(s.choose(int(gofer.LastOp)+2)), gofer.Op(1+s.choose(11))) // The first ones find and change names.
	r.Export = pick[uint32](s, 1, 1, 1, 1, 1, 0, 0, 2)
	r.Path, r.ID = s.path(r.Export)
	r.OtherPath, r.OtherID = s.path(r.Export)
	r.Name, r.OtherName, r.Data = s.name(), s.name(), s.target()
	r.Flags = pick[uint64](s, 0, 0, 0, 0, 1, 2, 2, unix.AT_REMOVEDIR, unix.RENAME_WHITEOUT, unix.O_PATH)
	r.Cursor = pick[gofer.Cursor](s, 0, 0, 0, 2, -1, math.MaxInt64)
	r.Change = gofer.Change{Mask: gofer.ChangeMask(s.choose(64)), Mode: s.mode(), UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	r.Change.Size, r.Change.Mtime.Nsec = pick[int64](s, 0, 3, 4096, 1<<40, -1), pick[int64](s, 0, unix.UTIME_NOW, -1)
	switch {
	case r.Op == gofer.OpWorkspace:
		r.Flags = uint64(pick(s, s.choose(int(gofer.LastAction)+2), 3+s.choose(4))) // Those from 3 to 6 change names.
		r.Data = string(new(s.record()).Append(nil))
	case r.Op >= gofer.OpGetXattr && r.Op <= gofer.OpRemoveXattr:
		r.Name = pick(s, "user.a", "user.a", "security.capability", "trusted.overlay.opaque", "system.posix_acl_access")
	}
	return r
}

func (s *hostileSentry) step() {
	r := s.request()
	message, with := r.Bytes(), gofer.NoFD
	switch s.choose(16) {
	case 14:
		message = message[:max(1, len(message)-s.choose(256))]
	case 15:
		for range 1 + s.choose(4) {
			message[s.choose(min(len(message), 512))] = byte(s.choose(256))
		}
	}
	if s.choose(5) == 4 {
		with = pick(s, s.held...)
	}
	reply, fd, err := s.client.RoundTrip(message, with)
	if err != nil || len(reply) < 8 {
		s.Errorf("%.400q got the reply %q: %v", message, reply, err)
		return
	}
	if binary.LittleEndian.Uint64(reply) != 0 {
		return
	}
	op, action := gofer.Op(binary.LittleEndian.Uint32(message)), uint64(0)
	switch op {
	case gofer.OpWorkspace:
		action = r.Flags
	case gofer.OpObserve:
		fd.Close() // It only signals events.
		fd = gofer.NoFD
	}
	s.granted[[2]uint64{uint64(op), action}] = true
	if leak := s.leak(op, reply, fd); leak != "" {
		s.Errorf("the gofer gave away %s in %.200q, for %.400q", leak, reply, message)
	}
	if fd != gofer.NoFD {
		_, _ = unix.Pwrite(int(fd), []byte("scribbled"), 0) // check finds out where that was allowed.
		if s.held = append(s.held, fd); len(s.held) > 16 {
			s.held[1].Close()
			s.held = append(s.held[:1], s.held[2:]...)
		}
	}
}

// attack makes a number of requests. The Sentry starts with a descriptor from outside, as
// it has for the user's standard output.
func (tr *trial) attack(source rand.Source, steps int) *hostileSentry {
	s := &hostileSentry{trial: tr, random: rand.New(source), known: map[gofer.Ref]gofer.Identity{}, granted: map[[2]uint64]bool{}}
	stream, err := unix.Open(tr.top+"/outside/canary", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		tr.Error(err)
		return s
	}
	for s.held = []gofer.FD{gofer.FD(stream)}; steps > 0 && !tr.Failed(); steps-- {
		s.step()
	}
	for _, fd := range s.held {
		fd.Close()
	}
	return s
}

// FuzzRequestsOfTheSentry plays a Sentry that has fallen. The gofer must answer every message,
// give away and change nothing beyond its exports and rules, and leave a ledger that can be read.
//
// The input is only a seed: the gofer is another process, so its coverage could not guide a
// search among bytes. The fuzzer moves a number by little, which is why there are four.
func FuzzRequestsOfTheSentry(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed, seed, seed, seed)
	}
	f.Fuzz(func(t *testing.T, a, b, c, d uint64) {
		tr := newTrial(t)
		tr.attack(rand.NewPCG(a^b<<32, c^d<<32), 1000)
		tr.check()
	})
}

// TestRacingRequestsStayWithinTheRules attacks on every lane at once, while the host keeps
// swapping a folder and a file with symlinks that lead out.
func TestRacingRequestsStayWithinTheRules(t *testing.T) {
	tr := newTrial(t)
	dir := tr.top + "/1/"
	must(t, os.Mkdir(dir+"other", 0o755))
	var sentries, host sync.WaitGroup
	var done atomic.Bool
	host.Go(func() {
		for !done.Load() {
			for _, swap := range [...][3]string{{"other", "host-folder", "../outside"}, {"file", "host-file", "../outside/canary"}} {
				// The Sentry cannot name the second, but may have removed the first.
				_ = os.Symlink(swap[2], dir+swap[1])
				_ = unix.Renameat2(unix.AT_FDCWD, dir+swap[0], unix.AT_FDCWD, dir+swap[1], unix.RENAME_EXCHANGE)
			}
		}
	})
	var all [3]*hostileSentry
	for i := range all {
		sentries.Go(func() { all[i] = tr.attack(rand.NewPCG(uint64(i), 1), 3000) })
	}
	sentries.Wait()
	done.Store(true)
	host.Wait()
	tr.check()

	// An attack whose requests were all refused would prove little.
	granted := map[[2]uint64]bool{}
	for _, s := range all {
		for kind := range s.granted {
			granted[kind] = true
		}
	}
	if len(granted) < 25 {
		t.Errorf("only these kinds of request succeeded: %v", granted)
	}
}
