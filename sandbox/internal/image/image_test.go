package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	it "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// freshCache returns the folder of an empty one.
func freshCache(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", dir)
	return dir + "/redoubt/images"
}

// outline has a line for each of the host's files, with what the inventory says of it.
func outline(t *testing.T, img *Image) (lines []string) {
	t.Helper()
	must(t, filepath.WalkDir(img.Root, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path[len(img.Root):], "/")
		e, found := img.Inventory.Find(name)
		if err != nil || !found {
			return fmt.Errorf("%s: %v, in the inventory: %v", path, err, found)
		} else if name == "" {
			return nil
		}
		if target, err := os.Readlink(path); err == nil {
			name += " -> " + target
		} else if text, err := os.ReadFile(path); err == nil {
			name += "=" + string(text)
		} else {
			name += "/"
		}
		if mode := e.Mode & 0o7777; mode != 0o644 && mode != 0o755 && e.Mode&unix.S_IFMT != unix.S_IFLNK || e.UID != 0 {
			name += fmt.Sprintf(" %o %d", mode, e.UID)
		}
		lines = append(lines, name)
		return nil
	}))
	return lines
}

// look opens an image, and returns its outline on one line.
func look(t *testing.T, ref string, o Options) (string, error) {
	t.Helper()
	img, err := Open(t.Context(), ref, o)
	if err != nil {
		return "", err
	}
	defer func() { must(t, img.Close()) }()
	return strings.Join(outline(t, img), ", "), nil
}

func wantFiles(t *testing.T, ref string, o Options, want string) {
	t.Helper()
	if got, err := look(t, ref, o); err != nil || got != want {
		t.Errorf("%s:\n got %s (%v)\nwant %s", ref, got, err, want)
	}
}

func wantFailure(t *testing.T, ref string, o Options, why string) {
	t.Helper()
	if got, err := look(t, ref, o); err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("%s: got %q and the error %v, want %q", ref, got, err, why)
	}
}

func wantNotFound(t *testing.T, ref string, o Options, why string) {
	t.Helper()
	if _, err := look(t, ref, o); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), why) {
		t.Errorf("%s: got %v, want ErrNotFound with %q", ref, err, why)
	}
}

func saying(word string) it.Image {
	return it.Image{Layers: [][]byte{it.Tar(it.File("word", 0o644, word))}}
}

func TestEveryLocalForm(t *testing.T) {
	packed := saying("b")
	packed.Compress = it.Zstd
	a, b := saying("a").Build().Tagged("example.test/app:a"), packed.Build().Tagged("app:b")
	for form, files := range map[string]it.Files{"layout": it.Layout(a, b), "old": it.Saved(false, a, b), "new": it.Saved(true, a, b)} {
		t.Run(form, func(t *testing.T) {
			freshCache(t)
			dir := it.Files{"x:y.tar": files.Tar(), "x.tgz": it.Gzip(files.Tar()), "x.zst": it.Zstd(files.Tar())}.Write(t, t.TempDir())
			files.Write(t, dir+"/folder")
			o := Options{Dir: dir, Pull: PullNever}
			for _, ref := range []string{"oci:folder", "oci-archive:x:y.tar", "docker-archive:x.tgz", "./x.zst", dir + "/x:y.tar", "../" + filepath.Base(dir) + "/folder/"} {
				wantFiles(t, ref+":example.test/app:a", o, "word=a")
				wantFiles(t, ref+":b", o, "word=b")
				wantFiles(t, ref+":docker.io/library/app:b", o, "word=b")
				wantFailure(t, ref, o, "choose among app:b, example.test/app:a")
				wantNotFound(t, ref+":c", o, "its tags are app:b, example.test/app:a")
			}
		})
	}
}

func TestTheClosestTagIsChosen(t *testing.T) {
	freshCache(t)
	var all []it.Built
	for _, tag := range []string{"app:1", "1", "localhost/app:1", "localhost/tool:2", "localhost/base:latest"} {
		all = append(all, saying(tag).Build().Tagged(tag))
	}
	layout := it.Layout(all...).Write(t, t.TempDir())
	for wanted, tag := range map[string]string{"1": "1", "library/app:1": "app:1", "app:1": "app:1", "tool:2": "localhost/tool:2", "base": "localhost/base:latest"} {
		wantFiles(t, layout+":"+wanted, Options{}, "word="+tag)
	}
}

func TestAManifestWithItsBlobsBesideIt(t *testing.T) {
	freshCache(t)
	b := saying("flat").Build()
	files := it.Files{it.Digest(b.Config).Hex: b.Config, it.Digest(b.Layers[0]).Hex: b.Layers[0], b.Digest.Hex + ".manifest.json": b.Manifest}
	for _, top := range []it.Built{b, it.Index(b)} {
		files["manifest.json"] = top.Manifest
		dir := files.Write(t, t.TempDir())
		wantFiles(t, "dir:"+dir, Options{}, "word=flat")
		wantFiles(t, dir+":"+top.Digest.String(), Options{}, "word=flat")
		wantNotFound(t, dir+":v1", Options{}, "it has no tags")
	}
}

func TestAFileThatWasTakenForANameIsPointedOut(t *testing.T) {
	freshCache(t)
	o := Options{Pull: PullNever, Dir: it.Files{"localhost/app.tar": nil, "localhost/source/main.c": nil}.Write(t, t.TempDir())}
	wantNotFound(t, "localhost/app.tar:v1", o, "write ./localhost/app.tar:v1")
	for _, ref := range []string{"localhost/source", "localhost/absent", "./localhost/app.tar"} {
		if _, err := look(t, ref, o); err == nil || strings.Contains(err.Error(), "if you mean") {
			t.Errorf("%s: %v", ref, err)
		}
	}
}

func TestImagesWithoutTags(t *testing.T) {
	freshCache(t)
	a, b, arm := saying("a").Build(), saying("b").Build(), it.Image{Architecture: "arm64"}.Build()
	wantFiles(t, it.Layout(arm, it.Index(arm, it.Index(a))).Write(t, t.TempDir()), Options{}, "word=a")
	wantFiles(t, it.Saved(false, arm, b).Write(t, t.TempDir()), Options{}, "word=b")
	wantFailure(t, it.Saved(false, arm).Write(t, t.TempDir()), Options{}, "it is for linux/arm64")
	wantFailure(t, it.Saved(false, a, b).Write(t, t.TempDir()), Options{}, "add :DIGEST")
	both := it.Layout(a, b).Write(t, t.TempDir())
	wantFailure(t, both, Options{}, "add :DIGEST")
	wantFiles(t, both+":"+b.Digest.String(), Options{}, "word=b")

	// Of one image's variants, the plainest is chosen.
	a.Platform = &v1.Platform{OS: "linux", Architecture: "amd64", Variant: "v3"}
	wantFiles(t, it.Layout(a.Tagged("v"), b.Tagged("v")).Write(t, t.TempDir()), Options{}, "word=b")
}

func TestAnArchiveWithALinkedLayerInAPipe(t *testing.T) {
	freshCache(t)
	layer := it.Tar(it.File("word", 0o644, "twice"))
	b := it.Image{Layers: [][]byte{layer, layer}}.Build()
	archive := it.Tar(
		it.File("one/layer.tar", 0o644, string(layer)), it.Symlink("two/layer.tar", "../one/layer.tar"), it.File("./c.json", 0o644, string(b.Config)),
		it.File("manifest.json", 0o644, `[{"Config": "c.json", "Layers": ["one/layer.tar", "two/layer.tar"]}]`))
	pipe := t.TempDir() + "/pipe"
	must(t, unix.Mkfifo(pipe, 0o600))
	for want, data := range map[string][]byte{"word=twice": archive, "word=other": it.Layout(saying("other").Build()).Tar()} {
		written := make(chan error)
		go func() { written <- os.WriteFile(pipe, data, 0) }()
		wantFiles(t, pipe, Options{}, want)
		must(t, <-written)
	}
}

func TestAnArchiveIsReadOnlyWhenItChanges(t *testing.T) {
	freshCache(t)
	dir := t.TempDir()
	for _, word := range []string{"first", "second"} {
		it.Files{"new": it.Gzip(it.Saved(false, saying(word).Build()).Tar())}.Write(t, dir)
		must(t, os.Rename(dir+"/new", dir+"/app.tgz"))
		for _, want := range []string{"reading", ""} {
			var said strings.Builder
			if wantFiles(t, dir+"/app.tgz", Options{Progress: &said}, "word="+word); !strings.Contains(said.String(), want) || want == "" && said.Len() != 0 {
				t.Errorf("it said %q, want %q", said.String(), want)
			}
		}
	}
	must(t, os.Remove(dir+"/app.tgz"))
	wantNotFound(t, dir+"/app.tgz", Options{}, "does not exist")
	if _, gone, err := Remove(t.Context(), "docker-archive:"+dir+"/app.tgz"); !gone || err != nil {
		t.Errorf("removing the image of a file that has gone: %v, %v", gone, err)
	}
}

func TestDamageIsNamedAndNothingIsKept(t *testing.T) {
	cache := freshCache(t)
	packed := saying("sound")
	packed.Compress = it.Gzip
	b, plain := packed.Build(), saying("sound").Build()
	with := func(f it.Files, name string, data []byte) []byte {
		if f[name] = data; data == nil {
			delete(f, name)
		}
		return f.Tar()
	}
	layout := func(img it.Image) []byte { return it.Layout(img.Build()).Tar() }
	manifest := func(old, new string) []byte {
		changed := b
		changed.Manifest = bytes.Replace(b.Manifest, []byte(old), []byte(new), 1)
		changed.Digest = it.Digest(changed.Manifest)
		return it.Layout(changed).Tar()
	}
	wrong := saying("wrong").Layers[0]
	for _, c := range []struct {
		why     string
		archive []byte
	}{
		{"it is corrupt", with(it.Layout(b), it.BlobName(b.Layers[0]), it.Gzip(wrong))},
		{"it is corrupt", with(it.Layout(b), it.BlobName(b.Layers[0]), b.Layers[0][:20])},
		{"it is corrupt", with(it.Layout(b), it.BlobName(b.Layers[0]), it.Zstd(plain.Layers[0]))},
		{"does not exist", with(it.Layout(b), it.BlobName(b.Layers[0]), nil)},
		{"its configuration: it is corrupt", with(it.Layout(b), it.BlobName(b.Config), append(b.Config, ' '))},
		{"a manifest in its index: it is corrupt", with(it.Layout(b), it.BlobName(b.Manifest), plain.Manifest)},
		{"by the diff ID", with(it.Saved(true, plain), it.BlobName(plain.Layers[0]), wrong)},
		{"its configuration is corrupt", with(it.Saved(true, plain), it.BlobName(plain.Config), append(plain.Config, ' '))},
		{"by the diff ID", layout(it.Image{Layers: plain.Layers, DiffIDs: []v1.Hash{it.Digest(wrong)}})},
		{"it has 1 layers, and its configuration lists 0", layout(it.Image{Layers: plain.Layers, DiffIDs: []v1.Hash{}})},
		{"unexpected EOF", layout(it.Image{Layers: [][]byte{wrong[:bytes.Index(wrong, []byte("wrong"))+2]}})},
		{"invalid tar header", layout(it.Image{Layers: [][]byte{bytes.Repeat([]byte("junk"), 200)}})},
		{"schema 1", manifest(`"schemaVersion":2`, `"schemaVersion":1`)},
		{"not a container image", manifest("oci.image.config", "helm.config")},
		{"cannot unpack", manifest("tar+gzip", "tar+gzip+encrypted")},
		{"manifest is malformed", manifest(`"digest":"sha256:`, `"digest":"sha256:../`)},
		{"index.json is malformed", with(it.Layout(b), "index.json", []byte("{"))},
		{"it holds none", it.Layout().Tar()},
		{"neither the index.json", wrong},
		{"not a whole tar archive", it.Layout(b).Tar()[:700]},
		{"compressed with xz", []byte("\xfd7zXZ\x00\x00\x04\xe6\xd6")},
		{"compressed with bzip2", layout(it.Image{Layers: [][]byte{[]byte("BZh91AY&SY...")}})},
		{"read the archive", it.Gzip(it.Layout(b).Tar())[:100]},
	} {
		wantFailure(t, it.Files{"a": c.archive}.Write(t, t.TempDir())+"/a", Options{}, c.why)
		if left, _ := filepath.Glob(cache + "/*/*"); len(left) != 0 {
			t.Fatalf("%s: the cache keeps %v", c.why, left)
		}
	}
}

func TestACancelledOpenSaysSo(t *testing.T) {
	freshCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Open(ctx, it.Layout(saying("a").Build()).Write(t, t.TempDir()), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAContextEndsTheWaitForAPipe(t *testing.T) {
	freshCache(t)
	pipe := t.TempDir() + "/pipe"
	must(t, unix.Mkfifo(pipe, 0o600))
	waits := func(why string) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := Open(ctx, pipe, Options{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", why, err)
		}
	}
	waits("no writer")
	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	must(t, err)
	defer writer.Close()
	_, err = writer.WriteString("the start of an archive")
	must(t, err)
	waits("a writer that falls silent")
}

// A child that another thread has forked has such a copy until it execs.
func TestACopyOfItsDescriptorKeepsNoImageInUse(t *testing.T) {
	freshCache(t)
	img, err := Open(t.Context(), it.Layout(saying("a").Build()).Write(t, t.TempDir()), Options{})
	must(t, err)
	copied, err := unix.FcntlInt(img.slot.lock.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(copied)
	other, err := os.Open(img.slot.lock.Name())
	must(t, err)
	defer other.Close()
	if must(t, img.Close()); useLock.taken(other) || buildLock.taken(other) {
		t.Error("a lock outlasts the image")
	}
}

func TestACacheThatCannotBeTrusted(t *testing.T) {
	cache := freshCache(t)
	b := saying("a").Build()
	ref := it.Layout(b).Write(t, t.TempDir())
	wantFiles(t, ref, Options{}, "word=a")

	must(t, os.Chmod(cache, 0o755))
	wantFailure(t, ref, Options{}, "closed to others")
	must(t, os.Chmod(cache, 0o700))
	must(t, os.Chmod(filepath.Dir(cache), 0o777))
	wantFailure(t, ref, Options{}, "/redoubt must be yours")
	must(t, os.Chmod(filepath.Dir(cache), 0o755))

	moved := t.TempDir() + "/moved"
	for _, folder := range []string{cache, cache + "/" + slotsName, filepath.Dir(cache)} {
		must(t, errors.Join(os.Rename(folder, moved), os.Symlink(moved, folder)))
		if folder == filepath.Dir(cache) {
			wantFiles(t, ref, Options{}, "word=a")
		} else {
			wantFailure(t, ref, Options{}, "is a symlink")
		}
		must(t, errors.Join(os.Remove(folder), os.Rename(moved, folder)))
	}

	id := it.Digest(b.Config).Hex
	must(t, os.Truncate(filepath.Join(cache, slotsName, id, inventoryName), 30))
	wantFailure(t, ref, Options{}, "redoubt images rm "+id[:12])
	_, _, err := Remove(t.Context(), id[:12])
	must(t, err)
	wantFiles(t, ref, Options{}, "word=a")

	must(t, os.WriteFile(filepath.Join(cache, formatName), []byte(`{"version": 2}`), 0o600))
	wantFailure(t, ref, Options{}, "has format 2")
	if removed, _, err := Prune(t.Context(), 0); err == nil || len(removed) != 0 {
		t.Errorf("a prune of a later format removed %v (%v)", removed, err)
	}
}

// The archive is a cache that the first release wrote. It must never be made again.
func TestFormat1StillOpens(t *testing.T) {
	cache := freshCache(t)
	must(t, os.MkdirAll(cache, 0o700))
	if out, err := exec.Command("tar", "--no-same-owner", "-xpzf", "testdata/format1.tar.gz", "-C", cache).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	const ref = "localhost:1/fixture:v1"
	img, err := Open(t.Context(), ref, Options{Pull: PullNever})
	must(t, err)
	const want = "bin/, bin/again=program 4755 7, bin/link -> su, bin/su=program 4755 7, null= 666 0, shut/ 0 0, shut/file=secret 0 0"
	if got := strings.Join(outline(t, img), ", "); got != want {
		t.Errorf("it has %s", got)
	}
	if got := fmt.Sprint(img.Config); got != "{[/bin/su] [-l] [A=1] 7:8 /shut}" {
		t.Errorf("its configuration is %s", got)
	}
	for path, want := range map[string]string{
		"bin":    "{bin 16877 0 0 0 0 true map[]}",
		"bin/su": "{bin/su 35309 7 8 0 0 false map[user.note:kept]}",
		"null":   "{null 8630 0 0 1 3 false map[]}",
	} {
		if e, _ := img.Inventory.Find(path); fmt.Sprint(e) != want {
			t.Errorf("got %v, want %s", e, want)
		}
	}
	all, err := List()
	if must(t, err); len(all) != 1 || !all[0].InUse || all[0].Unfinished || all[0].Unpacked.IsZero() || len(all[0].Names) != 1 || all[0].Names[0].Reference != ref {
		t.Fatalf("the cache lists %+v", all)
	}
	must(t, img.Close())
	wantFiles(t, "localhost:1/fixture@"+all[0].Names[0].Digest, Options{Pull: PullNever}, want)
	if removed, _, err := Prune(t.Context(), 0); err != nil || len(removed) != 1 {
		t.Errorf("a prune removed %v (%v)", removed, err)
	}
}
