package vfs

import "golang.org/x/sys/unix"

// Seals is a set of unix.F_SEAL_*.
type Seals uint32

// A Sealer is a FileOps or an Inode that supports F_GET_SEALS and F_ADD_SEALS.
// The VFS has checked that a file to seal is open for writing.
type Sealer interface {
	Seals() (Seals, error)
	AddSeals(seals Seals) error
}

func (f *File) sealer() (Sealer, error) {
	if s, ok := f.ops.(Sealer); ok {
		return s, nil
	}
	if s, ok := f.Inode().(Sealer); ok {
		return s, nil
	}
	return nil, unix.EINVAL
}

// Seals is F_GET_SEALS.
func (f *File) Seals() (Seals, error) {
	s, err := f.sealer()
	if err != nil {
		return 0, err
	}
	return s.Seals()
}

// AddSeals is F_ADD_SEALS.
func (f *File) AddSeals(seals Seals) error {
	if !f.Flags().Writable() {
		return unix.EPERM
	}
	s, err := f.sealer()
	if err != nil {
		return err
	}
	return s.AddSeals(seals)
}
