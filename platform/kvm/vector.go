package kvm

import (
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// vectorState is a thread's floating-point and vector registers.
type vectorState struct {
	// home is the processor that has them. If it is nil, saved has.
	home  atomic.Pointer[vcpu]
	saved []byte
}

// loadVectorState replaces all of the last tenant's state.
func (v *vcpu) loadVectorState(t *thread) error {
	if t.vector.home.Load() == v {
		return nil
	}
	if err := t.recallVectorState(true); err != nil {
		return err
	}
	v.vectorMu.Lock()
	defer v.vectorMu.Unlock()
	if err := v.evict(true); err != nil {
		return err
	}
	copy(v.xsave[:], t.vector.saved)
	platform.LimitFPState(v.xsave[:], v.m.features.xcr0)
	if err := exchange(v.fd, kvmSetXSave, &v.xsave); err != nil {
		return err
	}
	v.tenant = t
	t.vector.home.Store(v)
	return nil
}

// evict is called with vectorMu held. The processor is not running, as whoever
// runs it is its tenant.
func (v *vcpu) evict(save bool) error {
	if v.tenant == nil {
		return nil
	}
	if state := v.tenant.vector.saved; save {
		if err := exchange(v.fd, kvmGetXSave, &v.xsave); err != nil {
			return err
		}
		copy(state, v.xsave[:])
		platform.LimitFPState(state, v.m.features.xcr0)
		platform.MarkFPState(state)
	}
	v.tenant.vector.home.Store(nil)
	v.tenant = nil
	return nil
}

// recallVectorState leaves the thread's state in no processor.
func (t *thread) recallVectorState(save bool) error {
	v := t.vector.home.Load()
	if v == nil {
		return nil
	}
	v.vectorMu.Lock()
	defer v.vectorMu.Unlock()
	if v.tenant != t {
		return nil
	}
	return v.evict(save)
}

func (t *thread) FPState(dst []byte) error {
	if t.recallVectorState(true) != nil {
		t.space.kill()
		return platform.ErrDead
	}
	copy(dst, t.vector.saved)
	return nil
}

func (t *thread) SetFPState(src []byte) error {
	// A bad state must leave the old one, so it is checked first.
	var clean xsaveArea
	if err := platform.CleanFPState(clean[:], src); err != nil {
		return err
	}
	_ = t.recallVectorState(false) // It fails only to save.
	copy(t.vector.saved, clean[:])
	return nil
}
