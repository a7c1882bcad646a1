package gofer_test

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
)

func TestAnInventoryAnswersEveryRequest(t *testing.T) {
	dir, path := tree(t, "bin/su", "bin/null", "bin/swapped"), t.TempDir()+"/inventory"
	list, err := inventory.Encode([]inventory.Entry{
		{Path: "bin", Mode: unix.S_IFDIR | 0o555, Disguises: true},
		{Path: "bin/su", Mode: unix.S_IFREG | 0o4755, UID: 7, GID: 8, Xattrs: map[string]string{"user.a": "b", "security.capability": "c"}},
		{Path: "bin/null", Mode: unix.S_IFCHR | 0o666, Major: 1, Minor: 3},
		{Path: "bin/swapped", Mode: unix.S_IFDIR | 0o755},
	})
	must(t, err)
	must(t, os.WriteFile(path, list, 0o600))
	client := serve(t, gofer.Export{HostPath: dir, ReadOnly: true, Inventory: path})

	opened, fd, err := client.Open(at("bin/su"), unix.O_RDONLY)
	must(t, err)
	defer fd.Close()
	byFD := gofer.Ref{ByFD: true, FD: fd}
	throughFD, err := client.Stat(byFD)
	must(t, err)
	steps, err := client.Walk(at(""), "bin/su")
	must(t, err)
	page, err := client.List(at("bin"), 0, true)
	must(t, err)
	listed := map[string]gofer.Entry{}
	for _, e := range page.Entries {
		listed[e.Name] = e
	}
	for how, node := range map[string]gofer.Node{"open": opened, "descriptor": throughFD, "walk": steps[1], "list": *listed["su"].Node} {
		if node.Mode != unix.S_IFREG|0o4755 || node.UID != 7 || node.GID != 8 {
			t.Errorf("by %s: %+v", how, node)
		}
	}
	if null := listed["null"]; null.Type != unix.S_IFCHR || null.Node.Rdev != unix.Mkdev(1, 3) || listed["swapped"].Type != unix.S_IFREG {
		t.Errorf("the listing has %+v", page)
	}
	if value, err := client.GetXattr(byFD, "security.capability"); err != nil || string(value) != "c" {
		t.Errorf("its capabilities are %q (%v)", value, err)
	}
	if names, err := client.ListXattrs(at("bin/su")); err != nil || !slices.Equal(names, []string{"user.a"}) {
		t.Errorf("its attributes are %q (%v)", names, err)
	}
	_, err = client.SetStat(byFD, gofer.Change{Mask: gofer.ChangeMode, Mode: 0o4755})
	wantError(t, "giving the host's copy its set-ID bit", err, unix.EROFS)
}

func TestAStandInForRootOwnsEveryFile(t *testing.T) {
	dir, guest := tree(t, "old"), gofer.Owner{UID: 70, GID: 80}
	client := serve(t, gofer.Export{HostPath: dir, StandIn: gofer.StandIn{Guest: guest}})
	created, _, err := client.Create(at(""), "new", gofer.NewNode{Mode: unix.S_IFDIR | 0o755, UID: guest.UID, GID: guest.GID})
	must(t, err)
	old, err := client.SetStat(at("old"), gofer.Change{Mask: gofer.ChangeUID | gofer.ChangeGID, UID: guest.UID, GID: guest.GID})
	must(t, err)
	for name, node := range map[string]gofer.Node{"new": created, "old": old} {
		var st unix.Stat_t
		if must(t, unix.Stat(dir+"/"+name, &st)); node.UID != guest.UID || node.GID != guest.GID || int(st.Uid) != os.Geteuid() {
			t.Errorf("%s is shown as %d:%d, and the host's is %d's", name, node.UID, node.GID, st.Uid)
		}
	}
	_, err = client.SetStat(at("old"), gofer.Change{Mask: gofer.ChangeUID, UID: 71})
	wantError(t, "giving a file away", err, unix.EINVAL)
}
