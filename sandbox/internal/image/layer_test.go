package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	it "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

// layered returns a layout. Its layers are parted by " | ", and their entries by spaces:
// folder/, file, file=contents, symlink->target and hardlink=>target.
func layered(t *testing.T, script string) string {
	var img it.Image
	for layer := range strings.SplitSeq(script, " | ") {
		var entries []it.Entry
		for entry := range strings.FieldsSeq(layer) {
			if name, target, ok := strings.Cut(entry, "->"); ok {
				entries = append(entries, it.Symlink(name, target))
			} else if name, target, ok := strings.Cut(entry, "=>"); ok {
				entries = append(entries, it.Link(name, target))
			} else if name, ok := strings.CutSuffix(entry, "/"); ok {
				entries = append(entries, it.Dir(name, 0o755))
			} else {
				name, contents, _ := strings.Cut(entry, "=")
				entries = append(entries, it.File(name, 0o644, contents))
			}
		}
		img.Layers = append(img.Layers, it.Tar(entries...))
	}
	return it.Layout(img.Build()).Write(t, t.TempDir())
}

func TestLayersAddUp(t *testing.T) {
	freshCache(t)
	for script, want := range map[string]string{
		"./ ./a/ ./a/b=1 | /a/b=2 a//c/./d":                "a/, a/b=2, a/c/, a/c/d=",
		"a/b c | .wh.a .wh.absent absent/.wh.b":            "c=",
		"a/old | .wh.a a/ a/new":                           "a/, a/new=",
		"a/old | a/ a/new .wh.a":                           "a/, a/new=",
		"a=1 | a=2 .wh.a":                                  "a=2",
		"a | .wh.a | a/b":                                  "a/, a/b=",
		"a/old a/d/old b | a/.wh..wh..opq a/d/new":         "a/, a/d/, a/d/new=, b=",
		"a/old a/d/old b | a/d/new a/.wh..wh..opq":         "a/, a/d/, a/d/new=, b=",
		"a/b c | new .wh..wh..opq":                         "new=",
		"a/b | a/.wh..wh..opq | a/c":                       "a/, a/c=",
		"a/b/c | a=file":                                   "a=file",
		"a=file b=file | a/ b/c":                           "a/, b/, b/c=",
		"a/b | a->c":                                       "a -> c",
		"usr/lib/x lib->usr/lib | lib/y lib/.wh.x":         "lib -> usr/lib, usr/, usr/lib/, usr/lib/y=",
		"usr/lib/x lib->usr/lib | lib/ lib/y":              "lib/, lib/y=, usr/, usr/lib/, usr/lib/x=",
		"d/x l->d | .wh.l":                                 "d/, d/x=",
		"a=1 l->a | l=2":                                   "a=1, l=2",
		"a=1 b=>a | a=2":                                   "a=2, b=1",
		"a=1 | b=>/a .wh.a":                                "b=1",
		"a=1 a=>a":                                         "a=1",
		"l->nowhere m=>l":                                  "l -> nowhere, m -> nowhere",
		".wh..wh.plnk/ .wh..wh.plnk/1=x a=>.wh..wh.plnk/1": "a=x",
	} {
		wantFiles(t, layered(t, script), Options{}, want)
	}
}

func TestNoLayerReachesOutside(t *testing.T) {
	cache := freshCache(t)
	outside := it.Files{"canary": []byte("safe")}.Write(t, t.TempDir())
	var before, after syscall.Stat_t
	must(t, syscall.Stat(outside+"/canary", &before))
	up := strings.Repeat("../", 30)
	// An empty complaint says that the layers stay within the image.
	for script, complaint := range map[string]string{
		"../x":                               "leads out of the image",
		"UP/OUT/canary=harm":                 "leads out of the image",
		"/../x":                              "leads out of the image",
		"a/../../x":                          "leads out of the image",
		"../.wh.lock":                        "leads out of the image",
		"../.wh..wh..opq":                    "leads out of the image",
		"a=>UP/OUT/canary":                   "leads out of the image",
		".wh...":                             "names no file",
		"a/b | a/.wh..":                      "names no file",
		".wh.":                               "names no file",
		".->OUT":                             "the root must be a folder",
		"a=>OUT/canary":                      "no such file",
		"l->OUT a=>l/canary":                 "no such file",
		"d/ a=>d":                            "it is a folder",
		"a=>/":                               "it is a folder",
		"a->b b->a a/x":                      "too many levels",
		"a a/b":                              "not a directory",
		"a->":                                "target is empty",
		strings.Repeat("x", 256):             "too long",
		strings.Repeat("deep/", 820) + "end": "too long",
		"OUT/canary=harm":                    "",
		"l->OUT l/canary=harm l/new":         "",
		"l->UP/OUT | l/canary=harm l/new/":   "",
		"l->.. l/lock=harm l/l/l/x":          "",
		"l->OUT/canary l=harm":               "",
		"l->OUT/canary m=>l m=harm":          "",
		"l->OUT | l/.wh.canary":              "",
		"l->OUT | l/.wh..wh..opq":            "",
		"l->OUT | l/ l/canary=harm":          "",
		"d/ d/canary d->OUT d/canary=harm":   "",
		"d/canary | d->OUT | d/.wh.canary":   "",
		"d/e/ d->OUT D/canary=harm":          "",
	} {
		ref := layered(t, strings.NewReplacer("OUT", outside, "UP/", up).Replace(script))
		if complaint != "" {
			wantFailure(t, ref, Options{}, complaint)
		} else if _, err := look(t, ref, Options{}); err != nil {
			t.Errorf("%s: %v", script, err)
		}
		left, _ := os.ReadDir(outside)
		if err := syscall.Stat(outside+"/canary", &after); err != nil || after != before || len(left) != 1 {
			t.Fatalf("%s changed the host: %v, %v", script, left, err)
		}
		inSlots, _ := filepath.Glob(cache + "/images/*/*")
		for _, path := range inSlots {
			if !strings.Contains(" config.json image.json inventory layers lock root ", " "+filepath.Base(path)+" ") {
				t.Fatalf("%s made %s", script, path)
			}
		}
	}
	// Nor does their removal follow a symlink.
	_, _, err := Prune(t.Context(), 0)
	if must(t, err); syscall.Stat(outside+"/canary", &after) != nil {
		t.Error("a prune removed the canary")
	}
}

func TestAttributesAndHoles(t *testing.T) {
	freshCache(t)
	holed := strings.Repeat("\x00", 3*bufferSize) + "x" + strings.Repeat("\x00", 2*bufferSize)
	open := func(layers ...[]byte) (*Image, error) {
		return Open(t.Context(), it.Layout(it.Image{Layers: layers}.Build()).Write(t, t.TempDir()), Options{})
	}
	img, err := open(
		it.Tar(it.Dir(".", 0o700).Of(1, 1), it.Dir("d", 0o1777).Of(2, 2).At(100, 0), it.File("holed", 0o644, holed).At(200, 999)),
		it.Tar(it.File("d/later", 0o644, "").With("trusted.overlay.opaque", "y")))
	must(t, err)
	defer func() { must(t, img.Close()) }()
	if root, _ := img.Inventory.Find(""); root.Mode&0o7777 != 0o755 || root.UID != 0 {
		t.Errorf("the root is %+v", root)
	}
	if later, _ := img.Inventory.Find("d/later"); len(later.Xattrs) != 0 {
		t.Errorf("it kept %v", later.Xattrs)
	}
	var st syscall.Stat_t
	must(t, syscall.Stat(img.Root+"/d", &st))
	if d, _ := img.Inventory.Find("d"); d.Mode&0o7777 != 0o1777 || d.UID != 2 || st.Mtim.Sec != 100 {
		t.Errorf("a later layer's file changed its folder to %+v, at %v", d, st.Mtim)
	}
	text, err := os.ReadFile(img.Root + "/holed")
	must(t, syscall.Stat(img.Root+"/holed", &st))
	if err != nil || !bytes.Equal(text, []byte(holed)) || st.Blocks*512 > 2*bufferSize || st.Mtim.Nano() != 200e9+999 {
		t.Errorf("a file of %d bytes has %d, in %d blocks, at %v (%v)", len(holed), len(text), st.Blocks, st.Mtim, err)
	}

	for why, entry := range map[string]it.Entry{
		"out of range": it.File("a", 0o644, "").Of(1<<32, 0),
		"unknown type": it.Special('Z', "a", 0o644, 0, 0),
		`"\x1b[2J"`:    it.Symlink("\x1b[2J", ""),
	} {
		if _, err := open(it.Tar(entry)); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %s", err, why)
		}
	}
}

func TestAContextEndsAFileOfEndlessHoles(t *testing.T) {
	freshCache(t)
	// Package tar writes no sparse files, so the records go in under another name.
	endless := it.File("endless", 0o644, "")
	endless.PAXRecords = map[string]string{"GNU.SPARSE.size": "9000000000000000000", "GNU.SPARSE.numblocks": "1", "GNU.SPARSE.map": "0,0"}
	layer := bytes.ReplaceAll(it.Tar(endless), []byte("SPARSE"), []byte("sparse"))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := Open(ctx, it.Layout(it.Image{Layers: [][]byte{layer}}.Build()).Write(t, t.TempDir()), Options{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestATreeHasABound(t *testing.T) {
	u := newUnpacker(nil)
	u.room = 10 * nodeCost
	err := u.applyTar(t.Context(), tar.NewReader(bytes.NewReader(it.Tar(it.Dir(strings.Repeat("a/", 10)+"b", 0o755)))))
	if err == nil || !strings.Contains(err.Error(), "too many files") {
		t.Errorf("got %v", err)
	}
}
