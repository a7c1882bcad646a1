package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A userFile is an open uid_map, gid_map or setgroups. It stays with the
// namespace that the subject was in, and has the authority of whoever opened it.
type userFile struct {
	vfs.AlwaysReady
	show  func() string
	store func(writer *auth.Credentials, text string) error
}

func (f userFile) ReadAt(_ vfs.Caller, dst []byte, offset int64) (int, error) {
	text := f.show()
	return copy(dst, text[min(offset, int64(len(text))):]), nil
}

func (f userFile) WriteAt(c vfs.Caller, src []byte, offset int64) (int, error) {
	if offset != 0 || len(src) >= platform.PageSize {
		return 0, unix.EINVAL
	}
	if err := f.store(c.Credentials(), string(src)); err != nil {
		return 0, err
	}
	return len(src), nil
}

func (userFile) Close() {}

func (s subject) userFile(name string, open func(ns *auth.UserNamespace, opener *auth.Credentials) userFile) textfs.Node {
	return textfs.Node{Name: name, Mode: unix.S_IFREG | 0o644, Open: func(c vfs.Caller) (vfs.FileOps, error) {
		t := s.task()
		if t == nil {
			return nil, unix.ESRCH
		}
		return open(t.UserNamespace(), c.Credentials()), nil
	}}
}

func (s subject) idMap(name string, kind auth.MapKind) textfs.Node {
	return s.userFile(name, func(ns *auth.UserNamespace, opener *auth.Credentials) userFile {
		return userFile{
			show:  func() string { return ns.Map(kind, opener.UserNamespace).String() },
			store: func(writer *auth.Credentials, text string) error { return ns.WriteMap(kind, text, opener, writer) },
		}
	})
}

func (s subject) setgroups() textfs.Node {
	return s.userFile("setgroups", func(ns *auth.UserNamespace, opener *auth.Credentials) userFile {
		return userFile{
			show: func() string {
				if ns.AllowsSetgroups() {
					return "allow\n"
				}
				return "deny\n"
			},
			store: func(_ *auth.Credentials, text string) error {
				text, _, _ = strings.Cut(text, "\x00")
				switch word := strings.TrimRight(text, " \t\n"); {
				case !opener.CanIn(ns, unix.CAP_SYS_ADMIN):
					return unix.EACCES
				case word != "allow" && word != "deny":
					return unix.EINVAL
				default:
					return ns.SetAllowsSetgroups(word == "allow")
				}
			},
		}
	})
}
