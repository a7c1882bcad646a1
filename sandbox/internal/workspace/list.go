package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// A listing is what `workspaces` says of one.
type listing struct {
	Name    string     `json:"name"`
	Folder  audit.Text `json:"folder"`
	Created time.Time  `json:"created,omitzero"`
	InUse   bool       `json:"in_use"`
	Changes int        `json:"changes"`
	Error   string     `json:"error,omitempty"`
}

// describe takes no lock, so that it never keeps a run from starting.
func (w *Workspace) describe() (l listing, err error) {
	m, err := w.readManifest()
	if l.Name = w.Name; err != nil {
		return l, err
	}
	l.Folder, l.Created = m.Folder, m.Created
	if lock, err := unix.Open(w.file(ledger.LockName), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		l.InUse = ledger.UserLock.Taken(lock)
		w.live = l.InUse
		unix.Close(lock)
	}
	if err := w.readLedger(); err != nil {
		return l, err
	}
	h, err := w.openHost()
	if err != nil {
		return l, err
	}
	defer h.close()
	l.Changes = len(w.review(h).changes)
	return l, nil
}

// List prints the user's workspaces.
func List(out io.Writer, asJSON bool) error {
	dir, err := store()
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	all := []listing{}
	for _, e := range entries {
		if validName(e.Name()) {
			l, err := (&Workspace{Name: e.Name(), Path: filepath.Join(dir, e.Name())}).describe()
			if err != nil {
				l.Error = err.Error()
			}
			all = append(all, l)
		}
	}
	if asJSON {
		printJSON(out, struct {
			Version    int       `json:"version"`
			Workspaces []listing `json:"workspaces"`
		}{formatVersion, all})
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tCHANGES\tSTATE\tFOLDER")
	for _, l := range all {
		changes, state := strconv.Itoa(l.Changes), "idle"
		if l.Error != "" {
			changes, state = "?", "unreadable"
		} else if l.InUse {
			state = "in use"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", l.Name, changes, state, escape.Line(cmp.Or(l.Error, l.Folder.Raw())))
	}
	return table.Flush()
}
