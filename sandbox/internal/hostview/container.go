package hostview

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// Restrict puts a bundle's exports under a policy, and adds the policy's paths to its
// mounts. The source of a mount counts as named. The root is an image, whose files
// are the container's own: its names are not taken for credentials, and it may
// have set-ID programs.
func Restrict(guest *boot.Container, files *gofer.Config, rules policy.Files) error {
	p := plan{guest: guest, files: files, user: currentUser()}
	p.rules = hostRules(p.user, rules)
	for i := range files.Exports {
		e := &files.Exports[i]
		var stat unix.Stat_t
		if err := unix.Stat(e.HostPath, &stat); err != nil {
			return fmt.Errorf("%s: %w", e.HostPath, err)
		}
		e.Rules = narrowed(p.rules, e.HostPath)
		switch e.Rules.Judge(e.HostPath, stat.Mode&unix.S_IFMT == unix.S_IFDIR).Denied() {
		case audit.Hidden:
			return fmt.Errorf("the bundle shares %s, which the policy hides", e.HostPath)
		case audit.Reserved:
			return fmt.Errorf("the bundle shares %s, which is among Redoubt's own state, workspaces, images or log", e.HostPath)
		}
		isImage := i == guest.Root.Export && e.HostPath != "/"
		e.Rules.Credentials, e.NoSetID = !isImage, !isImage
	}
	for _, m := range append([]boot.Mount{guest.Root}, guest.Mounts...) {
		if m.Kind == boot.Bind && m.Path == files.Exports[m.Export].HostPath {
			p.shares = append(p.shares, share{path: m.Path, export: m.Export})
		}
	}
	wanted, _, err := p.additions(rules)
	if err != nil {
		return err
	}
	for _, a := range wanted {
		if a.fileType == unix.S_IFSOCK && files.HostSockets&gofer.OpenSockets == 0 {
			return fmt.Errorf("%v: it is a socket, which leads out of the sandbox; allow that with --host-uds=open", a)
		}
		alias := ""
		if s := p.enclosing(a.typed); a.typed != a.real && s == nil {
			alias = a.typed
		}
		if err := p.add(a, alias); err != nil {
			return err
		}
	}
	return nil
}
