package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const parallelDownloads = 3

// downloads bring an image's layers into its slot, while the first ones are unpacked.
// Slots share a layer by a hard link, so it goes with the last image that has it.
type downloads struct {
	from     *registry
	slot     *slot
	progress *progress
	layers   []layer
	done     map[v1.Hash]chan struct{}

	// The first failure cancels ctx.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
}

func (r *registry) layers(ctx context.Context, what *recipe, s *slot, p *progress) layerSupply {
	d := &downloads{from: r, slot: s, progress: p, layers: what.layers, done: map[v1.Hash]chan struct{}{}}
	d.ctx, d.cancel = context.WithCancelCause(ctx)
	queue := make(chan int, len(d.layers))
	for i, l := range d.layers {
		if d.done[l.digest] == nil {
			d.done[l.digest] = make(chan struct{})
			p.toDownload.Add(l.size)
			queue <- i
		}
	}
	close(queue)
	for range parallelDownloads {
		d.workers.Go(func() {
			for i := range queue {
				if err := d.obtain(i); err != nil {
					d.cancel(layerError{i, d.layers[i], err})
					return
				}
				close(d.done[d.layers[i].digest])
			}
		})
	}
	return d
}

func (d *downloads) open(index int) (io.ReadCloser, error) {
	l := d.layers[index]
	select {
	case <-d.done[l.digest]:
		return os.Open(d.slot.file(layersName, l.digest.Hex))
	case <-d.ctx.Done():
		return nil, context.Cause(d.ctx)
	}
}

func (d *downloads) close() {
	d.cancel(nil)
	d.workers.Wait()
}

func (d *downloads) obtain(index int) (err error) {
	l := d.layers[index]
	path := d.slot.file(layersName, l.digest.Hex)
	if d.reuse(l, path) {
		d.progress.downloaded.Add(l.size)
		d.progress.step(index, "is in the cache")
		return nil
	}
	if err = persist(func() error { return d.download(l, path) }); err == nil {
		d.progress.step(index, "is downloaded ("+Size(l.size).String()+")")
	}
	return err
}

// reuse looks for a sound copy, left by a pull that was killed or by another image.
func (d *downloads) reuse(l layer, path string) bool {
	if d.sound(l, path) {
		return true
	}
	slots := filepath.Dir(d.slot.path)
	others, _ := os.ReadDir(slots)
	for _, other := range others {
		if os.Link(filepath.Join(slots, other.Name(), layersName, l.digest.Hex), path) == nil && d.sound(l, path) {
			return true
		}
	}
	return false
}

// sound removes a file that is not the layer.
func (d *downloads) sound(l layer, path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	v, err := newVerifier(l.digest)
	if err == nil {
		_, err = io.Copy(v, &meter{ctx: d.ctx, from: f})
	}
	if err == nil && v.check() == nil {
		return true
	} else if d.ctx.Err() == nil {
		_ = os.Remove(path)
	}
	return false
}

func (d *downloads) download(l layer, path string) (err error) {
	digest, err := newVerifier(l.digest)
	if err != nil {
		return err
	}
	blob, err := d.from.blob(d.ctx, l.digest)
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	f, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(io.MultiWriter(f, digest), &meter{d.ctx, io.LimitReader(blob, l.size+1), &d.progress.downloaded})
	if err = errors.Join(err, f.Close()); err == nil && size != l.size {
		err = fmt.Errorf("it is corrupt: it does not have the %d bytes that the manifest gives", l.size)
	} else if err == nil {
		err = digest.check()
	}
	if err != nil {
		d.progress.downloaded.Add(-size)
		_ = os.Remove(f.Name())
		return err
	}
	return os.Rename(f.Name(), path)
}
